"""The tables that the benchmarks print."""

from dataclasses import dataclass
from itertools import groupby

Headings = tuple[str, str, str, str]


@dataclass(frozen=True)
class Row:
    """One measurement. Consecutive rows with the same headings make one table."""

    measure: str
    ours: str  # with its unit
    other: str  # what it is compared with, with its unit
    value: float  # the ratio or rate that the target is about
    at_least: float | None = None
    at_most: float | None = None
    headings: Headings = ("measure", "mmpipe", "compared with", "ratio")  # of the first four

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and not self.value >= self.at_least
        return too_low or (self.at_most is not None and not self.value <= self.at_most)

    def cells(self) -> list[str]:
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        target = [f"{sign} {bound:,g}" for sign, bound in bounds if bound is not None]
        if self.missed:
            target.append("missed")
        return [self.measure, self.ours, self.other, value, ", ".join(target)]


def show(rows: list[Row]) -> None:
    """Print rows as Markdown, ready for the docs. A column that no row fills is left out."""
    for headings, group in groupby(rows, key=lambda row: row.headings):
        lines = [[*headings, "target"], ["---", "--:", "--:", "--:", "---"]]
        lines += [row.cells() for row in group]
        columns = [column for column in zip(*lines, strict=True) if any(column[2:])]
        for line in zip(*columns, strict=True):
            print(f"| {' | '.join(line)} |")
        print(flush=True)
