"""The end of a run: its diagnosis, if it was asked for, and its page."""

from collections.abc import Sequence

from mmpipe.job.summary import Summary
from mmpipe.job.watcher import Ending, Part
from mmpipe.records.settings import Recipe
from mmpipe.report.page import render_page


def finish(summary: Summary, parts: Sequence[Part], recipe: Recipe, /) -> Ending:
    known = len(summary.warnings)
    if recipe.verifying.explain:
        from mmpipe.report.diagnosing import diagnose_run  # a plain run has no need of Arrow

        summary = diagnose_run(summary, parts, recipe.rules)
    return Ending(summary.diagnosis, render_page(summary, parts), summary.warnings[known:])
