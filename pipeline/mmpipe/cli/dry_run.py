"""`--dry-run`: the files, their shards, and how the first records are understood."""

from collections.abc import Iterator

from mmpipe.cli.exits import Exit, complain
from mmpipe.config.credentials import redact
from mmpipe.config.run import Config, VerifySpec
from mmpipe.errors import Misunderstood, format_error
from mmpipe.game.notation import describe_score
from mmpipe.game.record import Record
from mmpipe.game.verdicts import Invalid
from mmpipe.job.run import PlannedFile, preview_job
from mmpipe.parsing.values import counted, printable
from mmpipe.results.verify import observe_first, preview
from mmpipe.validate.observations import Observations

_FILES_LISTED, _FILES_OPENED, _RECORDS, _TURNS = 20, 3, 3, 8
_COMPARED = 100  # records that must all fail in one way for that to be said once


def show_plan(config: Config) -> Exit:
    """Print what a run would read. Files that cannot be read make it exit as unfinished."""
    plan = preview_job(config)
    lines = [f"{counted(len(plan.files), 'file')} in {counted(plan.shards, 'shard')}"]
    lines += [f"  {file.name}: {_about(file)}" for file in plan.files[:_FILES_LISTED]]
    if len(plan.files) > _FILES_LISTED:
        lines.append(f"  and {len(plan.files) - _FILES_LISTED:,} more")
    problems = [f"{file.name}: {file.error}" for file in plan.files if file.error]
    observed = Observations()
    for file in [file for file in plan.files if not file.error][:_FILES_OPENED]:
        try:
            lines += _first_records(file, plan.spec)
            with file.open() as content:
                rows, observations = observe_first(content, file.name, plan.spec)
            lines += _slow_path(file.name, rows, observations)
            observed.add(observations)
        except Exception as error:
            problems.append(f"{file.name}: {redact(format_error(error), config)}")
    print(*map(printable, lines), sep="\n")
    left_out = (f"left out {each}" for each in plan.left_out)
    of_rules = plan.spec.rules.warnings if plan.spec.rules else ()
    of_records = (f"in the first records, {each}" for each in _warnings(observed, config))
    for message in (*of_rules, *left_out, *of_records, *problems):
        complain(message)
    return Exit.UNFINISHED if problems else Exit.FINISHED


def _warnings(observed: Observations, config: Config) -> Iterator[str]:
    """Yield what would stop a run if all the records were like these, or else its warnings."""
    try:
        observed.check_splits()
        observed.check_file("the input")
        observed.check_dataset(config.spec(None), config.asks_about_ids)
        yield from observed.warnings()
    except Misunderstood as error:
        yield str(error)


def _about(file: PlannedFile) -> str:
    if file.error:
        return "cannot be read"
    size = "to be generated" if file.size is None else counted(file.size, "byte")
    rows = [] if file.rows is None else [counted(file.rows, "row")]
    return ", ".join([str(file.format), size, *rows, counted(file.shards, "shard")])


def _first_records(file: PlannedFile, spec: VerifySpec) -> Iterator[str]:
    with file.open() as content:
        records = preview(content, file.name, spec, _COMPARED)
    codes = {record.code if isinstance(record, Invalid) else None for _, record in records}
    are_alike = len(records) > 1 and len(codes) == 1 and None not in codes
    if are_alike:
        yield from ("", f"{file.name}: the first {len(records)} records all fail in the same way")
    for row, record in records[: 1 if are_alike else _RECORDS]:
        yield from ("", f"{file.name}, row {row}")
        if isinstance(record, Invalid):
            yield f"  invalid ({record.code}): {record}"
        else:
            yield from (f"  {name:9}{value}" for name, value in _fields(record))


def _slow_path(name: str, rows: int, observations: Observations) -> Iterator[str]:
    if observations.slow_path:
        share = f"{observations.slow_path:,} of the first {counted(rows, 'record')}"
        yield from ("", f"{name}: {share} took the slow path")
        for reason, count in observations.slow_reasons.items():
            yield f"  {count:,}: {reason}"


def _fields(record: Record) -> Iterator[tuple[str, str]]:
    rules, history = record.rules, record.history
    yield "id", "(none)" if record.id is None else record.id[:200]
    yield "rules", rules.json
    for number, (guess, score) in enumerate(history[:_TURNS], 1):
        yield f"turn {number}", f"{rules.format_code(guess)}: {describe_score(rules, score)}"
    if not 0 < len(history) <= _TURNS:
        yield "turns", f"{len(history)} in all"
    yield "secret", "(none)" if record.secret is None else rules.format_code(record.secret)
    if record.expected is not None:
        yield "expected", "feasible" if record.expected else "infeasible"
