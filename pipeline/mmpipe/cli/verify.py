"""`mmpipe verify`: a run with no config, or results straight to standard output."""

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmpipe.audit.summary import Failure, Summary, summarise
from mmpipe.audit.tally import Tally
from mmpipe.cli.exits import Exit
from mmpipe.cli.run import conclude, run_config
from mmpipe.config.redaction import redact
from mmpipe.config.run import Config, config_from
from mmpipe.config.spec import VerifySpec
from mmpipe.errors import ConfigError, format_error
from mmpipe.job.spec import load_spec
from mmpipe.read.wordlist import written_rules
from mmpipe.storage.inputs import InputFile, find_input

_STANDARD = "-"


def verify_files(
    files: Sequence[str], rules: str | None, sets: Sequence[str], explain: bool, output: str | None
) -> Exit:
    def config_of(paths: Sequence[str]) -> Config:
        settings: dict[str, Any] = {
            "input": {"path": list(paths)},
            "rules": rules and written_rules(rules),
            "verify": {"explain": explain},
            "output": {"path": output or _STANDARD},
        }
        return config_from(settings, Path(), sets)

    config = config_of(files)
    spec = load_spec(config)  # a wrong call fails before standard input is waited for
    with TemporaryDirectory(prefix="mmpipe-") as spool:
        paths = [_spooled(file, Path(spool)) if _is_stream(file) else file for file in files]
        if config.output.path != _STANDARD:
            return run_config(config_of(paths))
        if "format" in config.output.model_fields_set and config.output.format != "jsonl":
            raise ConfigError("standard output takes only JSON lines; for Parquet, give -o DIR")
        # Apart, so that the spool's folder is no part of the other files' names.
        groups = groupby(paths, key=lambda path: path.startswith(spool))
        found = [find_input(config_of(list(group))) for _, group in groups]
        inputs = [file for each in found for file in each.files]
        warnings = [warning for each in found for warning in each.warnings]
        return conclude(_print_results(inputs, config, spec, warnings))


def _is_stream(path: str) -> bool:
    try:
        return path == _STANDARD or stat.S_ISFIFO(os.stat(path).st_mode) or path == "/dev/stdin"
    except (OSError, ValueError):
        return False


def _spooled(path: str, folder: Path) -> str:
    """A stream as a file, as readers must seek."""
    copy = folder / ("stdin" if path == _STANDARD else Path(path).name)
    if copy.exists():
        raise ConfigError(f"{path} is given twice, but a stream can be read only once")
    source = nullcontext(sys.stdin.buffer) if path == _STANDARD else open(path, "rb")  # noqa: SIM115
    with source as stream, copy.open("wb") as sink:
        shutil.copyfileobj(stream, sink)
    return str(copy)


def _print_results(
    files: Sequence[InputFile], config: Config, spec: VerifySpec, warnings: list[str]
) -> Summary:
    from mmpipe.audit.counting import count_batch
    from mmpipe.audit.diagnosis import with_diagnosis
    from mmpipe.audit.evidence import Evidence
    from mmpipe.results.batches import BatchResults
    from mmpipe.results.files import verify_file
    from mmpipe.results.writers import result_writer

    started, tally, evidence = time.monotonic(), Tally(), Evidence(spec.rules)
    failures: list[Failure] = []

    def results(file: InputFile) -> Iterator[BatchResults]:
        try:
            with file.open() as content:
                yield from verify_file(content, file.name, spec)
        except Exception as error:  # the other files still get their turn
            failures.append(Failure(source=file.name, error=redact(format_error(error), config)))

    with result_writer("jsonl", sys.stdout.buffer, spec) as write:
        for file in files:
            for verified in results(file):
                write(verified.table)
                tally.add(count_batch(verified))
                warnings += [f"{file.name} {notice}" for notice in verified.notices]
                if spec.verify.explain:
                    evidence.add(verified.table)
    sys.stdout.buffer.flush()
    summary = summarise(
        tally,
        config,
        seconds=time.monotonic() - started,
        files=len(files),
        failures=failures,
        warnings=list(dict.fromkeys(warnings)),
    )
    return with_diagnosis(summary, evidence) if spec.verify.explain else summary
