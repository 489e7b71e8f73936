"""The table that every benchmark prints."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str  # with its unit
    other: str  # what it is compared with, with its unit
    value: float  # the ratio or rate that the target is about
    at_least: float | None = None
    at_most: float | None = None

    def target(self) -> str:
        if self.at_least is not None:
            return f"≥ {self.at_least:,g}" + ("" if self.value >= self.at_least else ", missed")
        if self.at_most is not None:
            return f"≤ {self.at_most:,g}" + ("" if self.value <= self.at_most else ", missed")
        return ""


def show(rows: list[Row]) -> None:
    """Print rows as Markdown, ready for the docs."""
    print("| measure | mmpipe | compared with | figure | target |\n|---|--:|--:|--:|---|")
    for row in rows:
        value = f"{row.value:,.0f}" if row.value >= 100 else f"{row.value:.3g}"
        print(f"| {row.measure} | {row.ours} | {row.other} | {value} | {row.target()} |")
    print(flush=True)
