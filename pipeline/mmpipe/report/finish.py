"""The end of a run: its diagnosis, if it was asked for, and its page."""

from collections.abc import Sequence

from mmpipe.audit.parts import Part
from mmpipe.audit.summary import Summary
from mmpipe.config.spec import VerifySpec
from mmpipe.report.events import Ending
from mmpipe.report.page import render_page


def finish(summary: Summary, parts: Sequence[Part], spec: VerifySpec, /) -> Ending:
    known = len(summary.warnings)
    if spec.verify.explain:
        from mmpipe.audit.diagnosis import diagnose_run  # a plain run has no need of Arrow

        summary = diagnose_run(summary, parts, spec.rules)
    return Ending(summary.diagnosis, render_page(summary, parts), summary.warnings[known:])
