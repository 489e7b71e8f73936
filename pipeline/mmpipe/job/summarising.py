"""Put together what the stages of a run found, and judge it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from heapq import nsmallest

from xxhash import xxh3_128

from mmpipe.audit.gates import gate_warnings, tripped_gates
from mmpipe.audit.summary import Summary
from mmpipe.audit.tally import Counts, Tally
from mmpipe.config.output import NO_VALUE
from mmpipe.job.scan_stage import ShardPlan
from mmpipe.job.state import RunState
from mmpipe.job.verify_stage import Verified
from mmpipe.storage.parts import StoredPart

_MOST_SOURCES = 100


def summarise(
    plan: ShardPlan, verified: Verified, earlier: Sequence[Summary], run: RunState
) -> Summary:
    """Return the run's summary, without its diagnosis. `earlier` runs come oldest first."""
    run.progress.stage("finishing", "")
    tally, config, failures = verified.tally, run.config, run.failures()
    sources = _count_sources(verified.parts)
    passed = [each.rows for each in earlier if each.passed]
    rows_before = passed[-1] if passed and not run.fresh else None
    tripped = list(tripped_gates(tally, sources, config, rows_before))
    run.warn([*_never_found(tally), *gate_warnings(tally, config)])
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
        diagnosis=[] if config.verify.explain else None,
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
    return digest.hexdigest()


def _count_sources(parts: Sequence[StoredPart]) -> dict[str, Counts]:
    sources: dict[str, Counts] = defaultdict(Counts)
    for part in parts:
        sources[part.source].add(part.tally)
    return sources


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
