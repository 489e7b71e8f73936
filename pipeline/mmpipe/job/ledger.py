"""What a run has done so far: the counts, the parts and the failures."""

from collections.abc import Sequence

from mmpipe.job.config import Config
from mmpipe.job.failures import Failed, public, sentence
from mmpipe.job.plan import Shard
from mmpipe.job.results import StoredPart
from mmpipe.job.summary import Failure, Shards
from mmpipe.job.tally import Tally
from mmpipe.job.task import Job, Outcome
from mmpipe.job.watcher import Progress, Watcher

_MOST_FAILURES_TOLD = 20
_MOST_KEPT = 1000


class Ledger:
    def __init__(self, config: Config, job: Job, plan: Sequence[Shard], watcher: Watcher) -> None:
        self._config, self._job, self._plan, self._watcher = config, job, plan, watcher
        self.tally = Tally()
        self.shards = Shards(total=len(plan))
        self._failures: list[Failure] = []
        self._notices: set[str] = set()
        self._parts: dict[tuple[str, int], StoredPart] = {}
        self._seconds_in_all = sum(shard.seconds for shard in plan)
        self._seconds_done = 0.0
        self._reused_rows = 0
        rows = [shard.piece.rows for shard in plan if shard.piece]
        self._total_rows = sum(rows) if len(rows) == len(plan) else None

    def done(self, shard: Shard, outcome: Outcome | Failed) -> None:
        try:
            if isinstance(outcome, Failed):
                self.fail(shard.file.name, shard.number, outcome.error)
            else:
                self._accept(shard, outcome)
        except OSError as error:
            self.fail(shard.file.name, shard.number, sentence(error))
        self._seconds_done += shard.seconds
        self.beat(0)

    def _accept(self, shard: Shard, outcome: Outcome) -> None:
        job, source, tally = self._job, shard.file.name, outcome.contents.tally
        if job.leaves_a_part(outcome.contents):
            name, counts = job.part(shard), tally.model_dump_json(exclude={"groups"})
            job.output.store.sync(job.output.path(name))  # here, so that no worker waits for it
            self._parts[source, shard.number] = StoredPart(job.output, name, job.recipe, counts)
        self.tally.add(tally)
        self._notices.update(f"{source} {notice}" for notice in outcome.contents.notices)
        self.shards.reused += outcome.reused
        self._reused_rows += tally.rows * outcome.reused

    def beat(self, rows_under_way: int) -> None:
        rows, share = self.tally.rows + rows_under_way, self._seconds_done / self._seconds_in_all
        if self._total_rows:
            share += rows_under_way / self._total_rows
        self._watcher.progress(Progress(min(share, 1), rows, self._total_rows, self._reused_rows))

    def fail(self, source: str, shard: int | None, error: str) -> None:
        failure = Failure(source=source, shard=shard, error=public(error, self._config))
        self._failures.append(failure)
        self.shards.failed += shard is not None
        if len(self._failures) <= _MOST_FAILURES_TOLD:
            self._watcher.notice(f"failed: {failure}")

    def failures(self) -> list[Failure]:
        in_order = sorted(self._failures, key=lambda each: (each.source, each.shard or 0))
        return in_order[:_MOST_KEPT]

    def warnings(self) -> list[str]:
        return [public(each, self._config) for each in sorted(self._notices)[:_MOST_KEPT]]

    def parts(self) -> list[StoredPart]:
        found = (self._parts.get((shard.file.name, shard.number)) for shard in self._plan)
        return [part for part in found if part]
