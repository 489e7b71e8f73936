"""The verifying stage: turn every shard into a part, and add up their counts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from mmpipe.audit.summary import Shards
from mmpipe.audit.tally import Tally
from mmpipe.errors import format_error
from mmpipe.executor.base import Failed
from mmpipe.job.hard_stage import AnswerFiles, Backlog, PuzzleRange, solve_hard_puzzles
from mmpipe.job.plan import Shard
from mmpipe.job.scan_stage import ShardPlan
from mmpipe.job.shard_task import ShardTask
from mmpipe.job.stage import Done, run_stage
from mmpipe.job.state import RunState
from mmpipe.parsing.values import counted
from mmpipe.storage.digests import fingerprint
from mmpipe.storage.groups import remove_groups
from mmpipe.storage.inputs import changed_files
from mmpipe.storage.output import remove_stale
from mmpipe.storage.parts import PartContents, StoredPart
from mmpipe.validate.observations import Observations

Collect = Callable[[Shard, Done[PartContents] | Failed], None]

#: Each pass can bring out one more engine call that depends on an earlier one's answers.
_MOST_PASSES = 6


@dataclass
class Verified:
    """What the verifying stage leaves: the parts in input order, and their counts."""

    parts: list[StoredPart] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    shards: Shards = field(default_factory=Shards)


def verify_shards(plan: ShardPlan, run: RunState, echo: bool = False) -> Verified:
    """Verify every shard that has no checkpoint, and remove the parts that are not planned.

    Raises Misunderstood.
    """
    config, shards = run.config, plan.shards
    task = ShardTask(run.spec, run.output, config.output.format, echo, config.keeps_groups)
    verified = Verified(shards=Shards(total=len(shards)))
    parts: dict[str, StoredPart] = {}
    observations, by_file = Observations(), defaultdict[str, Observations](Observations)

    def accept(shard: Shard, done: Done[PartContents]) -> None:
        contents, name = done.value, task.part(shard)
        if task.leaves_a_part(contents):
            run.output.store.sync(run.output.path(name))  # here, so that no worker waits for it
            counts = contents.tally.model_dump_json(exclude={"groups"})
            key = fingerprint(task.key(shard), contents.budget_seconds)
            parts[name] = StoredPart(run.output, name, run.spec, counts, shard.file.name, key)
        verified.tally.add(contents.tally)
        by_file[shard.file.name].add(contents.observations)
        observations.add(contents.observations)
        observations.check_splits()
        verified.shards.reused += done.reused
        run.note(contents.notes, shard.file.name)

    def collect(shard: Shard, outcome: Done[PartContents] | Failed) -> None:
        try:
            if isinstance(outcome, Done):
                return accept(shard, outcome)
        except OSError as error:
            outcome = Failed(format_error(error))
        verified.shards.failed += 1
        return run.fail(shard.file.name, shard.number, outcome.error)

    # A file that cannot be read today may be back tomorrow, so its parts stay.
    remove_stale(run.output, set(map(task.part, shards)), spared=plan.unreadable)
    remove_groups(run.output, list(map(task.part, shards)) if task.keeps_groups else ())
    detail = f"{counted(len(plan.files), 'file')} in {counted(len(shards), 'shard')}"
    _verify_in_passes(task, shards, run, collect, detail)
    failed = {failure.source for failure in run.failures()}
    for file in changed_files(file for file in plan.files if file.name not in failed):
        run.fail(file.name, None, f"{file.name} changed during the run")
    if not run.failures():  # else what was not read may hold what was not found
        for name, of_file in sorted(by_file.items()):
            of_file.check_file(name)
        observations.check_dataset(run.spec, config.asks_about_ids)
        run.warn(observations.warnings())
    verified.parts = [parts[name] for name in map(task.part, shards) if name in parts]
    return verified


def _verify_in_passes(
    task: ShardTask, shards: Sequence[Shard], run: RunState, collect: Collect, detail: str
) -> None:
    """Verify the shards. Those that are put off go again, once their hard puzzles are solved."""
    files = AnswerFiles(run.output)
    answers = files.by_shard()  # left by a run that was stopped
    if run.fresh and answers:
        files.clear()
        answers.clear()
    put_off: dict[str, Shard] = {}
    unsolved: list[PuzzleRange] = []

    def sort_out(shard: Shard, outcome: Done[PartContents | Backlog] | Failed) -> None:
        if isinstance(outcome, Failed):
            collect(shard, outcome)
        elif isinstance(outcome.value, Backlog):
            put_off[key := task.answers_key(shard)] = shard
            answers[key] += outcome.value.answers
            unsolved.extend(outcome.value.unsolved)
        else:
            collect(shard, Done(outcome.value, outcome.reused))

    for passes_left in reversed(range(_MOST_PASSES)):
        if answers:
            shards = [
                s._replace(answers=tuple(answers.get(task.answers_key(s), ()))) for s in shards
            ]
        this_pass = replace(task, may_put_off=passes_left > 0 and not task.echo)
        run_stage(this_pass, shards, run, sort_out, detail)
        if not put_off:
            break
        for key, failure in solve_hard_puzzles(unsolved, answers, run).items():
            collect(put_off.pop(key), failure)
        shards, detail = list(put_off.values()), f"{counted(len(put_off), 'shard')} again"
        put_off.clear()
        unsolved.clear()
    if answers and not run.failures():
        files.clear()
