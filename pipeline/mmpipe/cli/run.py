"""The commands that read a dataset: `run`, `verify` and `init`, and the option `--dry-run`."""

import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmpipe.cli.exits import Exit, complain
from mmpipe.config.credentials import redact, redact_url, redacted_errors
from mmpipe.config.run import Config, VerifySpec, config_from
from mmpipe.config.sections import ClusterConfig
from mmpipe.draft.sample import Refusal
from mmpipe.draft.search import draft_config, obstacles
from mmpipe.draft.writing import Draft
from mmpipe.errors import ConfigError, Misunderstood, RunError, format_error
from mmpipe.game.notation import describe_score
from mmpipe.game.record import Record
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.job.run import PlannedFile, preview_job, run_job
from mmpipe.parsing.values import counted, printable
from mmpipe.read.batch import Unreadable
from mmpipe.read.wordlist import load_spec, written_rules
from mmpipe.report.terminal import show_summary, watching
from mmpipe.results.verify import observe_first, preview
from mmpipe.storage.inputs import InputFile, InputListing, find_input
from mmpipe.storage.output import REPORT
from mmpipe.summary.summary import Summary, Unfinished
from mmpipe.validate.observations import Observations

_STANDARD = "-"


def run_config(
    config: Config,
    quiet: bool = False,
    verbose: bool = False,
    as_json: bool = False,
    **job_options: Any,
) -> Exit:
    """Run a job with progress on standard error, and print its summary."""
    with watching(quiet, verbose) as progress:
        summary = _run(config, progress=progress, **job_options)
    if as_json:
        print(summary.model_dump_json(indent=2, ensure_ascii=True))
    page = f"{redact_url(config.output.path).rstrip('/')}/{REPORT}"
    show_summary(summary, quiet=quiet, report=page if summary.complete else None)
    return _exit_code(summary)


def _run(config: Config, **job_options: Any) -> Summary:
    try:
        return run_job(config, **job_options)
    except Unfinished as unfinished:
        return unfinished.summary


def _exit_code(summary: Summary) -> Exit:
    if not summary.complete:
        return Exit.UNFINISHED
    return Exit.FINISHED if summary.passed else Exit.TRIPPED


def verify_files(
    files: Sequence[str],
    rules: str | None,
    sets: Sequence[str],
    explain: bool,
    output: str | None,
    dry_run: bool,
) -> Exit:
    """Verify files into the folder `output`, or else to standard output."""

    def config_of(paths: Iterable[str]) -> Config:
        return _config(paths, rules, sets, output or _STANDARD, verify={"explain": explain})

    given = config_of(files)
    _check_rules(given)  # a wrong call fails before standard input is waited for
    with TemporaryDirectory(prefix="mmpipe-") as scratch:
        paths = [_spooled(file, Path(scratch)) if _is_stream(file) else file for file in files]
        config, inputs, inferred = config_of(paths), None, []
        if not config.input.generate:
            inputs = InputListing([], [])
            # Listed apart, so that the scratch folder is no part of the other files' names.
            for _, group in groupby(paths, key=lambda path: path.startswith(scratch)):
                found = find_input(config_of(group))
                inputs.files.extend(found.files)
                inputs.left_out.extend(found.left_out)
            if draft := _draft_if_needed(given, inputs.files):
                config, inferred = draft.applied_to(config), draft.evidence
        is_printed = config.output.path == _STANDARD
        if is_printed:
            config = _to_scratch(config, Path(scratch))
        if dry_run:
            return show_plan(config)
        if not is_printed:
            return run_config(config, inputs=inputs, inferred=inferred)
        summary = _run(config, echo=True, inputs=inputs, inferred=inferred)
        show_summary(summary)
        return _exit_code(summary)


def _config(
    paths: Iterable[str], rules: str | None, sets: Sequence[str], output: str, **sections: Any
) -> Config:
    """Return the config that a command's arguments stand for."""
    settings = {
        "input": {"path": list(paths)},
        "rules": rules and written_rules(rules),
        "output": {"path": output},
    }
    return config_from(settings | sections, Path(), sets)


def _to_scratch(config: Config, scratch: Path) -> Config:
    """Return the settings for standard output: a run in this process, into a scratch folder."""
    if "format" in config.output.model_fields_set and config.output.format != "jsonl":
        raise ConfigError("standard output takes only JSON lines; for Parquet, give -o DIR")
    output = config.output.model_copy(update={"path": f"{scratch}/_results", "format": "parquet"})
    cluster = ClusterConfig(workers=0, shard_rows=config.cluster.shard_rows)
    return config.model_copy(update={"output": output, "cluster": cluster})


def _is_stream(path: str) -> bool:
    try:
        return path == _STANDARD or stat.S_ISFIFO(os.stat(path).st_mode) or path == "/dev/stdin"
    except (OSError, ValueError):
        return False


def _spooled(path: str, folder: Path) -> str:
    """Copy a stream to a file, as readers must seek, and return its path."""
    copy = folder / ("stdin" if path == _STANDARD else Path(path).name)
    if copy.exists():
        raise ConfigError(f"{path} is given twice, but a stream can be read only once")
    source = nullcontext(sys.stdin.buffer) if path == _STANDARD else open(path, "rb")  # noqa: SIM115
    with source as stream, copy.open("wb") as sink:
        shutil.copyfileobj(stream, sink)
    return str(copy)


# Drafting a config


def write_draft(
    paths: Sequence[str], rules: str | None, sets: Sequence[str], file: Path | None
) -> None:
    """Print a config for these files, or write it to a new file. Exits if it cannot draft one."""
    if file is not None and os.path.lexists(file):
        raise ConfigError(f"{file} exists already; remove it, or name another file")
    folder = Path() if file is None else file.parent
    name = "".join(filter(str.isprintable, Path(paths[0].partition("?")[0]).name.partition(".")[0]))
    output = folder / "out" / (name if name.isidentifier() else "results")
    config = _config(paths, rules, sets, str(output))
    _check_rules(config)
    with redacted_errors(config):
        try:
            text = draft_config(config, find_input(config).files).text(folder)
        except Refusal as refusal:
            _explain(refusal, config)
            sys.exit(Exit.WRONG_CALL)
        except Unreadable as error:
            raise ConfigError(str(error)) from None
    if file is None:
        print(text, end="")
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as sink:
            sink.write(text)
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}") from None
    print(printable(f"Wrote {file}. Read it, and then: mmpipe run {file}"), file=sys.stderr)


def _check_rules(config: Config) -> None:
    """Raise ConfigError for wrong rules. Those that a draft may complete are checked later."""
    if _has_whole_rules(config):
        load_spec(config)


def _has_whole_rules(config: Config) -> bool:
    rules = config.rules
    return bool(rules and (rules.preset or (rules.length and rules.alphabet)))


def _draft_if_needed(config: Config, files: Sequence[InputFile]) -> Draft | None:
    """Print and return a draft, unless the files can be read as they are.

    If there is none, a run says what is wrong with each record. With no rules it could say
    nothing else, so this exits.
    """
    try:
        if not (found := obstacles(config, files)):
            return None
        draft = draft_config(config, files)
    except Refusal as refusal:
        if not _has_whole_rules(config) or _found_no_turns(found, config):
            _explain(refusal, config)
        if not _has_whole_rules(config):
            sys.exit(Exit.WRONG_CALL)
        return None
    except (RunError, OSError):  # the run reports a file that cannot be read
        return None
    print(draft.text(), file=sys.stderr)
    return draft


def _found_no_turns(found: Sequence[Exception], config: Config) -> bool:
    """Whether nothing says where the turns are, so that a run would tell less than a refusal."""
    is_mapped = config.input.pattern or config.input.records or config.input.fields.history
    codes = {each.code if isinstance(each, Invalid) else type(each) for each in found}
    return not is_mapped and codes <= {ErrorCode.MISSING_FIELD, Unreadable}


def _explain(refusal: Refusal, config: Config) -> None:
    first, *rest = (redact(line, config) for line in refusal.lines)
    complain(first)
    for line in rest:
        print(f"  {printable(line)}", file=sys.stderr)


# --dry-run: the files, their shards, and how the first records are understood

_FILES_LISTED, _FILES_OPENED = 20, 3
_RECORDS, _TURNS = 3, 8  # shown of each file, and of each record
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
