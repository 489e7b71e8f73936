"""What a run has done so far: the counts, the parts and the failures."""

from collections.abc import Sequence

from mmpipe.audit.summary import Failure, Shards
from mmpipe.audit.tally import Tally
from mmpipe.config.redaction import redact
from mmpipe.config.run import Config
from mmpipe.errors import format_error
from mmpipe.executor.base import Failed
from mmpipe.job.plan import Shard
from mmpipe.job.verify_stage import Outcome, ShardTask
from mmpipe.report.events import Progress, ProgressUpdate
from mmpipe.storage.parts import StoredPart

_MOST_FAILURES_TOLD = 20
_MOST_KEPT = 1000


class RunState:
    def __init__(
        self, config: Config, job: ShardTask, plan: Sequence[Shard], progress: Progress
    ) -> None:
        self._config, self._job, self._plan, self._watcher = config, job, plan, progress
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
            self.fail(shard.file.name, shard.number, format_error(error))
        self._seconds_done += shard.seconds
        self.heartbeat(0)

    def _accept(self, shard: Shard, outcome: Outcome) -> None:
        job, source, tally = self._job, shard.file.name, outcome.contents.tally
        if job.leaves_a_part(outcome.contents):
            name, counts = job.part(shard), tally.model_dump_json(exclude={"groups"})
            job.output.store.sync(job.output.path(name))  # here, so that no worker waits for it
            self._parts[source, shard.number] = StoredPart(job.output, name, job.spec, counts)
        self.tally.add(tally)
        self._notices.update(f"{source} {notice}" for notice in outcome.contents.notices)
        self.shards.reused += outcome.reused
        self._reused_rows += tally.rows * outcome.reused

    def heartbeat(self, rows_under_way: int) -> None:
        rows, share = self.tally.rows + rows_under_way, self._seconds_done / self._seconds_in_all
        if self._total_rows:
            share += rows_under_way / self._total_rows
        self._watcher.progress(
            ProgressUpdate(min(share, 1), rows, self._total_rows, self._reused_rows)
        )

    def fail(self, source: str, shard: int | None, error: str) -> None:
        failure = Failure(source=source, shard=shard, error=redact(error, self._config))
        self._failures.append(failure)
        self.shards.failed += shard is not None
        if len(self._failures) <= _MOST_FAILURES_TOLD:
            self._watcher.notice(f"failed: {failure}")

    def failures(self) -> list[Failure]:
        in_order = sorted(self._failures, key=lambda each: (each.source, each.shard or 0))
        return in_order[:_MOST_KEPT]

    def warnings(self) -> list[str]:
        return [redact(each, self._config) for each in sorted(self._notices)[:_MOST_KEPT]]

    def parts(self) -> list[StoredPart]:
        found = (self._parts.get((shard.file.name, shard.number)) for shard in self._plan)
        return [part for part in found if part]
