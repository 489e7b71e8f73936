"""End a run: judge what its stages found, and write its report, its summary and `_SUCCESS`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from heapq import nsmallest

from xxhash import xxh3_128

from mmpipe.config.credentials import redact
from mmpipe.config.sections import NO_VALUE
from mmpipe.diagnosis.diagnose import diagnose_run
from mmpipe.duplicates.stage import Duplicates
from mmpipe.errors import format_error
from mmpipe.executor.stage import RunState
from mmpipe.job.scan import ShardPlan
from mmpipe.job.verify import Verified
from mmpipe.report.page import render_page
from mmpipe.report.samples import first_faults, invalid_files
from mmpipe.storage.output import DATASET_CARD, REPORT, dataset_card
from mmpipe.storage.parts import StoredPart
from mmpipe.summary.counts import Counts, Tally
from mmpipe.summary.gates import check_gate_groups, tripped_gates
from mmpipe.summary.summary import Exported, Failure, Summary, Unfinished

_MOST_SOURCES = 100


def summarise(
    plan: ShardPlan,
    verified: Verified,
    duplicates: Duplicates | None,
    exported: Exported | None,
    run: RunState,
) -> Summary:
    """Return the run's summary, without its diagnosis."""
    run.progress.stage("finishing", "")
    tally, config, failures = verified.tally, run.config, run.failures()
    sources = _count_sources(verified.parts)
    if duplicates:
        duplicates.copy_counts(tally, sources)
    tripped = list(tripped_gates(tally, sources, config, _rows_before(run)))
    if failures:  # the records that are missing may be in what failed
        tripped = [each for each in tripped if each.gate not in ("min_rows", "max_shrink")]
    else:
        check_gate_groups(tally, config)
    run.warn(_never_found(tally))
    counts = dict(tally)
    for name in ("errors", "solution_counts", "turn_counts"):
        counts[name] = dict(sorted(counts[name].items()))
    return Summary(
        **counts,
        run_id=run.run_id,
        started_at=run.started_at,
        input_digest=_input_digest(plan, run),
        complete=not failures,
        passed=not failures and not tripped,
        tripped=tripped,
        failures=failures,
        warnings=run.warnings(),
        left_out=run.notes("left_out"),
        inferred=run.notes("inferred"),
        diagnosis=[] if config.verify.explain else None,
        splits=duplicates.splits if duplicates else None,
        leaks=duplicates.leaks if duplicates else None,
        export=exported,
        sources=_faultiest(sources),
        files=len(plan.files),
        shards=verified.shards,
        seconds=run.seconds(),
        config=config.redacted(),
    )


def _input_digest(plan: ShardPlan, run: RunState) -> str:
    """Hash the files' names and digests, and the word list. It is the same in every release."""
    digest = xxh3_128(json.dumps(sorted(plan.digests.items())).encode())
    if (rules := run.spec.rules) and rules.listed:
        digest.update(rules.listed)
    if rules and rules.guesses:
        digest.update(b"\xff" + rules.guesses)  # no code holds that byte
    return digest.hexdigest()


def _count_sources(parts: Sequence[StoredPart]) -> dict[str, Counts]:
    sources: dict[str, Counts] = defaultdict(Counts)
    for part in parts:
        sources[part.source].add(part.tally)
    return sources


def _rows_before(run: RunState) -> int | None:
    """Return the records of the last run that passed, if this one is to be held to them."""
    if run.fresh or run.config.gates.max_shrink is None:
        return None
    passed = [summary.rows for summary in run.output.earlier_summaries() if summary.passed]
    return passed[-1] if passed else None


def _faultiest(sources: Mapping[str, Counts]) -> dict[str, Counts]:
    names = nsmallest(_MOST_SOURCES, sources, key=lambda name: (-sources[name].faulty, name))
    return {name: sources[name] for name in names}


def _never_found(tally: Tally) -> Iterator[str]:
    """Warn of each `group_by` field that no record had, as it may be misspelt."""
    if tally.rows == tally.verdicts["invalid"]:
        return
    for field, groups in tally.groups.items():
        if set(groups) == {NO_VALUE}:
            yield f"output.group_by has {field!r}, but no record had that field"


def commit(summary: Summary, parts: Sequence[StoredPart], run: RunState) -> Summary:
    """Add the diagnosis, and write the report, the summary and `_SUCCESS`. Raises Unfinished."""

    def fail(name: str, error: Exception) -> None:
        summary.complete = summary.passed = False
        summary.failures.append(Failure(source=name, error=redact(format_error(error), run.config)))

    try:
        if run.spec.verify.explain:
            summary = diagnose_run(summary, parts, run.spec.rules)
        summary.first_faults = first_faults(summary, parts)
        summary.invalid_files = invalid_files(summary, parts)
        page = render_page(summary, parts, run.output.earlier_summaries())
        run.output.publish(REPORT, page.encode())
        run.output.publish(DATASET_CARD, dataset_card(run.spec, run.config.output.format))
    except Exception as error:
        fail(REPORT, error)
    summary.seconds = run.seconds()
    try:
        run.output.end(summary)
    except OSError as error:
        fail(str(run.output), error)
    if not summary.complete:
        raise Unfinished(summary)
    return summary
