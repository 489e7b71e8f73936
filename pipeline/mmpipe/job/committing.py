"""End a run: diagnose it, and write its report, its summary and `_SUCCESS`."""

from collections.abc import Sequence

from mmpipe.audit.causes import FirstFault
from mmpipe.audit.summary import Failure, Summary, Unfinished
from mmpipe.config.redaction import redact
from mmpipe.errors import format_error
from mmpipe.job.state import RunState
from mmpipe.report.page import render_page
from mmpipe.storage import output
from mmpipe.storage.dataset_card import DATASET_CARD, dataset_card
from mmpipe.storage.parts import StoredPart
from mmpipe.storage.summaries import earlier_summaries


def commit(summary: Summary, parts: Sequence[StoredPart], run: RunState) -> Summary:
    """Add the diagnosis, and write the report, the summary and `_SUCCESS`. Raises Unfinished."""

    def fail(name: str, error: Exception) -> None:
        summary.complete = summary.passed = False
        summary.failures.append(Failure(source=name, error=redact(format_error(error), run.config)))

    try:
        if run.spec.verify.explain:
            from mmpipe.audit.diagnosis import diagnose_run  # a plain run has no need of numba

            summary = diagnose_run(summary, parts, run.spec.rules)
        summary.first_faults = _first_faults(summary, parts)
        page = render_page(summary, parts, earlier_summaries(run.output))
        run.output.publish(output.REPORT, page.encode())
        run.output.publish(DATASET_CARD, dataset_card(run.spec, run.config.output.format))
    except Exception as error:
        fail(output.REPORT, error)
    summary.seconds = run.seconds()
    try:
        output.end(run.output, summary.model_dump_json(indent=2) + "\n", summary.complete)
    except OSError as error:
        fail(str(run.output), error)
    if not summary.complete:
        raise Unfinished(summary)
    return summary


def _first_faults(summary: Summary, parts: Sequence[StoredPart]) -> list[FirstFault]:
    if not summary.faulty:
        return []
    from mmpipe.report.samples import first_faults  # a sound dataset has no need of Arrow here

    return first_faults(summary, parts)
