"""A stage of a run: one function mapped over items, each with its own checkpoint."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from mmpipe.config.redaction import redact
from mmpipe.executor.base import Failed, Work
from mmpipe.job.state import RunState
from mmpipe.report.events import ProgressUpdate

Item = TypeVar("Item")
Value = TypeVar("Value")

log = logging.getLogger(__name__)


class Done(NamedTuple, Generic[Value]):
    """An item's value, and whether it came from a checkpoint."""

    value: Value
    reused: bool


class Stage(ABC, Generic[Item, Value]):
    """The work on one item. It is pickled and sent to the workers, so it holds only settings."""

    #: What progress calls it.
    name: ClassVar[str]

    def __call__(self, item: Item) -> Done[Value]:
        if (value := self.restore(item)) is not None:
            return Done(value, reused=True)
        return Done(self.compute(item), reused=False)

    @abstractmethod
    def compute(self, item: Item) -> Value:
        """Do the item's work, and write its checkpoint. The value returns to the client."""

    def restore(self, item: Item) -> Value | None:
        """Return the value in the item's checkpoint, if that still holds."""
        return None

    def describe(self, item: Item) -> str:
        """Return what logs and task names call the item, such as its file's name."""
        return ""

    def may_retry(self) -> bool:
        """Whether an item that failed half way can safely be done again."""
        return True

    def remainder(self, item: Item, value: Value) -> Sequence[Item]:
        """Return new items for the work that this one left undone."""
        return ()

    def weight(self, item: Item) -> float:
        """Return the item's share of a full task. Light items are sent to a worker together."""
        return 1.0

    def cost(self, item: Item) -> float:
        """Return the item's expected time, in any unit, for the sake of progress."""
        return 1.0

    def rows(self, item: Item, value: Value | None = None) -> int | None:
        """Return the item's records: as planned or, given its value, as found. None if unknown."""
        return None


def run_stage(
    stage: Stage[Item, Value],
    items: Sequence[Item],
    run: RunState,
    collect: Callable[[Item, Done[Value] | Failed], None],
    detail: str | None = "",
) -> None:
    """Map a stage over items, and call `collect` here as each ends, in any order.

    An item that fails with a transient fault is tried once more, after the others.
    Progress announces the stage with its `detail`, unless that is None.
    """
    if detail is not None:
        run.progress.stage(stage.name, detail)
    meter = _Meter(stage, items, run.progress.progress)
    waiting, postponed, may_retry = list(items), list[Item](), stage.may_retry()

    def label(item: Item) -> str:
        return f"{stage.name} {stage.describe(item)}".strip()

    def done(item: Item, outcome: Done[Value] | Failed) -> None:
        if isinstance(outcome, Done):
            log.debug("%s: %s", label(item), "reused" if outcome.reused else "done")
            waiting.extend(rest := stage.remainder(item, outcome.value))
            meter.put_back(rest)
        elif outcome.is_transient and may_retry:
            log.info(redact(f"{label(item)}: {outcome.error}; will try again", run.config))
            postponed.append(item)
            return
        elif outcome.traceback:
            run.keep_traceback(label(item), outcome.traceback)
        collect(item, outcome)
        meter.advance(item, outcome)

    while waiting:
        batch, waiting = waiting, []
        weights = list(map(stage.weight, batch))
        run.connect().run(Work(stage, batch, weights, done, meter.report, label))
        if not waiting:
            waiting, postponed, may_retry = postponed, [], False


class _Meter(Generic[Item, Value]):
    """Measures how far a stage has come."""

    def __init__(
        self,
        stage: Stage[Item, Value],
        items: Sequence[Item],
        show: Callable[[ProgressUpdate], None],
    ) -> None:
        self._stage, self._show = stage, show
        planned = list(map(stage.rows, items))
        self._total_rows = None if None in planned else sum(filter(None, planned))
        self._total_cost = sum(map(stage.cost, items))
        self._cost, self._rows, self._reused_rows = 0.0, 0, 0

    def put_back(self, items: Sequence[Item]) -> None:
        """Count as undone the items that are about to be reported as part of another."""
        self._cost -= sum(map(self._stage.cost, items))

    def advance(self, item: Item, outcome: Done[Value] | Failed) -> None:
        self._cost += self._stage.cost(item)
        if isinstance(outcome, Done):
            rows = self._stage.rows(item, outcome.value) or 0
            self._rows += rows
            self._reused_rows += rows if outcome.reused else 0
        self.report(0)

    def report(self, rows_under_way: int) -> None:
        share = self._cost / self._total_cost
        if self._total_rows:
            share += rows_under_way / self._total_rows
        rows = self._rows + rows_under_way
        self._show(ProgressUpdate(min(share, 1), rows, self._total_rows, self._reused_rows))
