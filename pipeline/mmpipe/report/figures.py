"""Turn a summary into the headline, the rows and the tables that the terminal and the page show."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len

from mmpipe.config.sections import DATASET_KINDS
from mmpipe.diagnosis.diagnose import where
from mmpipe.game.verdicts import ErrorCode
from mmpipe.parsing.phrases import (
    Cell,
    Grid,
    GridRow,
    agreeing,
    clipped,
    joined,
    number,
    percent,
    shortened,
)
from mmpipe.parsing.values import counted
from mmpipe.summary.counts import VERDICTS, Counts
from mmpipe.summary.summary import Diagnosis, InvalidFiles, Summary, Tripped

Tone = Literal["good", "bad", "open"]
_MAX_CAUSES = 3


class Headline(NamedTuple):
    """The answer, its reason, and the sentences that go under it."""

    tone: Tone
    answer: str  # a word or two
    reason: str
    details: list[str]

    def __str__(self) -> str:
        return f"{self.answer}: {self.reason}"


def headline(summary: Summary) -> Headline:
    tone, answer, reason = _answer(summary)
    if summary.passed and tone != "good":
        reason += " The run passes only because its gates tolerate that."
    return Headline(tone, answer, reason, list(_details(summary)))


def _answer(summary: Summary) -> tuple[Tone, str, str]:
    records, undecided = counted(summary.rows, "record"), summary.verdicts["unknown"]

    def share(count: int) -> str:
        return f"{count:,} of {records} ({percent(count, summary.rows)})"

    if not summary.complete:
        reason = f"the run did not complete, and has results for only {records}."
        return "open", "Unfinished", reason
    if not summary.rows:
        return "open", "Empty", "the input holds no records."
    if faulty := summary.faulty:
        return "bad", "Not sound", f"{share(faulty)} {'has' if faulty == 1 else 'have'} a fault."
    if leak := summary.leak:
        verb = "leaks" if leak == 1 else "leak"
        return "bad", "Not sound", f"{share(leak)} {verb} between splits."
    if count := undecided or summary.unconfirmed:
        doubt = "got no verdict" if undecided else "got no check of the expected count"
        return "open", "Undecided", f"no fault was found, but {count:,} of {records} {doubt}."
    if summary.tripped:
        return "bad", "Not passed", f"no record has a fault, but {_objection(summary)}."
    return "good", "Sound", f"no fault in {records}."


def _objection(summary: Summary) -> str:
    gates = dict.fromkeys(tripped.gate for tripped in summary.tripped)
    if "min_rows" in gates:
        return "there are too few"
    if "max_shrink" in gates:
        return "too many are gone since the last run that passed"
    return f"fail_on does not allow {joined(list(gates))}"


def _details(summary: Summary) -> Iterator[str]:
    if not summary.complete:
        yield "The figures leave out what failed. Running again resumes."
    if summary.faulty:
        yield _kinds_of_fault(summary)
        yield from map(_all_invalid, summary.invalid_files)
        yield from _causes(summary.diagnosis or [])
    yield from _leaks(summary)
    if summary.duplicate:
        repeat = agreeing(summary.duplicate, "record repeats", "records repeat")
        yield f"{repeat} an earlier {_compared(summary)}."
    if summary.rows and not summary.faulty:
        yield from _assurances(summary)
    if summary.no_word_list:
        yield (
            f"With no word list, every string of letters was counted as a word, in "
            f"{counted(summary.no_word_list, 'puzzle')}. To count only words, set rules.codes."
        )
    if unknown := summary.verdicts["unknown"]:
        yield (
            f"{counted(unknown, 'puzzle')} ran out of time with no code and no proof; "
            "raise verify.budget_seconds."
        )
    if summary.unconfirmed:
        yield (
            f"{counted(summary.unconfirmed, 'puzzle')} ran out of time before the expected count "
            "was confirmed or refuted; raise verify.budget_seconds."
        )


def _all_invalid(found: InvalidFiles) -> str:
    others = f" and {counted(found.files - 1, 'more file')}" if found.files > 1 else ""
    return (
        f"All {found.rows:,} records of {clipped(found.source, 80)}{others} fail in the same way "
        f"({found.error_code}). In row {found.row:,}: {found.reason}"
    )


def _kinds_of_fault(summary: Summary) -> str:
    kinds = [
        (summary.verdicts["infeasible"], "is infeasible", "are infeasible"),
        (summary.verdicts["invalid"], "is invalid", "are invalid"),
        (summary.wrong_secret, "contradicts its secret", "contradict their secret"),
        (summary.wrong_label, "is labelled wrongly", "are labelled wrongly"),
        (summary.wrong_key or 0, "has a wrong key", "have a wrong key"),
    ]
    found = [agreeing(*kind) for kind in kinds if kind[0]]
    overlap = sum(kind[0] for kind in kinds) > summary.faulty
    return f"{joined(found)}. A record may count twice." if overlap else f"{joined(found)}."


def _causes(diagnosis: Sequence[Diagnosis]) -> Iterator[str]:
    """Name the best scorer of the dataset, or of each of its parts, if it is certain."""
    for entry in diagnosis[:_MAX_CAUSES]:
        if entry.certain and (entry.field or entry is diagnosis[0]):
            yield (
                f"The cause{where(entry)} is the wrong scorer '{entry.scorer}', which explains "
                f"{entry.explains:,} of {counted(entry.of, 'faulty record')} examined."
            )


def _compared(summary: Summary) -> str:
    """Return what a key stands for in this run: a secret, or a puzzle."""
    return "secret" if summary.config.get("verify", {}).get("duplicates") == "secret" else "puzzle"


def _leaks(summary: Summary) -> Iterator[str]:
    """Say how much of each smaller split a larger one gives away, the worst first."""
    sizes = summary.splits or {}
    pairs = [
        (shared, small, large)
        for small, others in (summary.leaks or {}).items()
        for large, shared in others.items()
        if shared and (sizes[small], small) < (sizes[large], large)
    ]
    one, many = "is", "are"
    if _compared(summary) == "secret":
        one, many = "has a secret that is", "have a secret that is"
    for shared, small, large in sorted(pairs, key=lambda pair: -pair[0])[:_MAX_CAUSES]:
        yield (
            f"{shared:,} of the {counted(sizes[small], 'record')} of {clipped(small, 60)} "
            f"{one if shared == 1 else many} also in {clipped(large, 60)}."
        )


def _assurances(summary: Summary) -> Iterator[str]:
    """Say what was checked in a dataset with no fault, and what could not be."""
    if infeasible := summary.verdicts["infeasible"]:
        yield f"{agreeing(infeasible, 'puzzle is', 'puzzles are')} infeasible, as labelled."
    if summary.secrets:
        yield f"{counted(summary.secrets, 'secret')} checked, and each fits its history."
        if others := summary.rows - summary.secrets:
            yield f"{agreeing(others, 'record has', 'records have')} no secret to check."
    elif summary.verdicts["feasible"]:
        yield "No secret was checked, so a wrong score that some code fits would not show."


# Counts, notes and tables

_VERDICTS = {
    "feasible": "some code fits every turn",
    "infeasible": "no code fits",
    "invalid": "not a well-formed puzzle",
    "unknown": "the budget ran out first",
}
_CAUSES: dict[str, str] = {
    ErrorCode.MALFORMED: "cannot be parsed",
    ErrorCode.TOO_LARGE: "past a size limit",
    ErrorCode.MISSING_FIELD: "lacks a field that it needs",
    ErrorCode.BAD_RULES: "its rules are missing or wrong",
    ErrorCode.BAD_GUESS: "a guess is no code of the game",
    ErrorCode.BAD_FEEDBACK: "a score cannot be read",
    ErrorCode.SCORE_RANGE: "a score is out of range",
    ErrorCode.BAD_SECRET: "the rules forbid its secret",
    ErrorCode.BAD_HISTORY: "its history is no list of turns, or too long",
    ErrorCode.BAD_FIELD: "another field is wrong",
}
_REPEATS = {
    "duplicate": "the same {} as another record of its split",
    "duplicate_id": "the same id as another record of its split",
    "leak": "the same {} as a record of a smaller split",
}
#: Fewer than these cost too little time to mention.
_MANY_SLOW_RECORDS = 50_000
_TABULATED = (*VERDICTS, "unique", "wrong_secret", "wrong_label", "wrong_key", *DATASET_KINDS)
_MAX_SPLITS = 8
_MAX_RUNS = 15


class Figure(NamedTuple):
    """A count, the total of which it is a share, and what it means."""

    name: str
    number: int
    whole: int
    meaning: str

    @property
    def share(self) -> str:
        return percent(self.number, self.whole)


def verdicts(summary: Summary) -> list[Figure]:
    return [Figure(v, summary.verdicts[v], summary.rows, _VERDICTS[v]) for v in VERDICTS]


def checks(summary: Summary) -> list[Figure]:
    """Return the counts beyond the verdicts, leaving out the checks that applied to no record."""
    feasible, secrets, labels = summary.verdicts["feasible"], summary.secrets, summary.labels
    figures = [
        Figure("unique", summary.unique, feasible, "of the feasible: exactly one code fits"),
        Figure("ambiguous", summary.ambiguous, feasible, "of the feasible: more than one fits"),
        Figure("wrong_secret", summary.wrong_secret, secrets, f"of {counted(secrets, 'secret')}"),
        Figure("wrong_label", summary.wrong_label, labels, f"of {counted(labels, 'label')}"),
    ]
    if summary.wrong_key is not None:
        meaning = "the key is not the only option that fits"
        figures.append(Figure("wrong_key", summary.wrong_key, summary.rows, meaning))
    if summary.ran_out:
        figures.append(Figure("ran_out", summary.ran_out, summary.rows, "ran out of budget"))
    return [figure for figure in figures if figure.whole]


def errors(summary: Summary) -> list[Figure]:
    """Return the invalid records by error code, the commonest first."""
    by_count = sorted(summary.errors.items(), key=lambda error: (-error[1], error[0]))
    return [Figure(clipped(code), n, summary.rows, _CAUSES.get(code, "")) for code, n in by_count]


def stacks(summary: Summary) -> list[list[Figure]]:
    """Divide the records as the headline does: by fault, not by verdict, and then by leak."""
    rows, leak = summary.rows, summary.leak
    undecided = min(summary.verdicts["unknown"] + summary.unconfirmed, rows - summary.faulty)
    by_fault = [
        Figure("sound", rows - summary.faulty - undecided, rows, "with no fault"),
        Figure("faulty", summary.faulty, rows, "with a fault"),
        Figure("undecided", undecided, rows, "undecided"),
    ]
    if not leak:
        return [by_fault]
    by_leak = [
        Figure("sound", rows - leak, rows, "with no leak"),
        Figure("faulty", leak, rows, "leaked"),
    ]
    return [by_fault, by_leak]


def exported(summary: Summary) -> str | None:
    """Say how many records the export kept and rejected, and where they are."""
    if summary.export is None:
        return None
    settings = summary.config["export"]
    kept = f"{counted(summary.export.kept, 'record')} kept, in {clipped(settings['path'], 300)}"
    rejected = f"{summary.export.rejected:,} rejected"
    if settings["drop"]:
        rejected += f" as {' or '.join(settings['drop'])}"
    if settings.get("rejects"):
        rejected += f", in {clipped(settings['rejects'], 300)}"
    return f"{kept}; {rejected}"


def duplicates(summary: Summary) -> list[Figure]:
    """Return the counts of the pass over the whole dataset, if there was one."""
    counts = {kind: summary.count_of(kind) for kind in DATASET_KINDS}
    if len(summary.splits or ()) < 2:  # nothing could leak
        del counts["leak"]
    return [
        Figure(kind, count, summary.rows, repeats(summary, kind))
        for kind, count in counts.items()
        if count is not None
    ]


def repeats(summary: Summary, kind: str) -> str:
    """Say what a duplicate, a repeated id or a leak shares with another record."""
    return _REPEATS[kind].format(_compared(summary))


def notes(summary: Summary) -> list[str]:
    """Say what else the run did, or had to leave undone, where that matters."""
    lines = []
    if summary.skipped_turns:
        skipped = agreeing(summary.skipped_turns, "turn was", "turns were")
        lines.append(f"{skipped} left out as unreadable; the column skipped_turns lists them.")
    if summary.key_fallbacks:
        puzzles = agreeing(summary.key_fallbacks, "puzzle was", "puzzles were")
        lines.append(f"{puzzles} too symmetric for the budget, so a renamed copy may be missed.")
    if (slow := summary.slow_path or 0) >= max(_MANY_SLOW_RECORDS, summary.rows / 10):
        share = percent(slow, summary.rows)
        lines.append(f"{slow:,} records ({share}) took the slow path; --dry-run says why.")
    return lines


def input_notes(summary: Summary, limit: int) -> list[str]:
    """Say what was left out of the input, and what was inferred from it."""
    labelled = ("Left out", summary.left_out), ("Inferred", summary.inferred)
    return [f"{label}: {line}" for label, notes in labelled for line in _first(notes, limit)]


def alerts(summary: Summary, limit: int) -> dict[str, list[str]]:
    """Describe the run's `warnings`, its `failures`, and the `gates` that tripped."""
    return {
        "warnings": _first(summary.warnings, limit),
        "failures": _first(list(map(str, summary.failures)), limit),
        "gates": _first([_gate(gate, summary) for gate in summary.tripped], limit),
    }


def gate_outcome(summary: Summary) -> str:
    """Say whether the gates passed, which a dataset that is not sound can do."""
    if summary.tripped:
        return f"Tripped: {joined(list(dict.fromkeys(gate.gate for gate in summary.tripped)))}."
    if not summary.complete:
        return "No gate has tripped so far."
    shares = summary.config.get("fail_on") or {}
    limits = [f"{kind} up to {100 * share:g}%" if share else kind for kind, share in shares.items()]
    return f"No gate tripped. fail_on has {joined(limits) if limits else 'none'}."


def _gate(gate: Tripped, summary: Summary) -> str:
    judged = summary.rows if gate.of is None else gate.of
    tolerated = f"{100 * gate.tolerated:g}%" if gate.tolerated else "none"
    counts = f"{gate.count:,} of {counted(judged, 'record')} ({percent(gate.share)})"
    if gate.gate == "min_rows":
        return f"gates.min_rows tripped: {counted(summary.rows, 'record')}, and it needs {judged:,}"
    if gate.gate == "max_shrink":
        return (
            f"gates.max_shrink tripped: {counts} are gone since the last run that passed, and it "
            f"tolerates {tolerated}. To accept the loss, run with --fresh"
        )
    return f"fail_on {gate.gate} tripped{_where(gate)}: {counts}, and it tolerates {tolerated}"


def _where(gate: Tripped) -> str:
    if gate.field is None:
        return ""
    value = clipped(gate.value or "")
    return f" in {value}" if gate.field == "source" else f" where {clipped(gate.field)} is {value}"


def _first(lines: Sequence[str], limit: int) -> list[str]:
    """Return the first lines, made safe to show, and one that counts the rest."""
    rest = [f"and {len(lines) - limit:,} more, in _summary.json"] if len(lines) > limit else []
    return [*(clipped(line, 800) for line in lines[:limit]), *rest]


def aligned(rows: Sequence[Sequence[str]], right: Collection[int]) -> list[str]:
    """Lay out a table as lines of a terminal, with the columns in `right` aligned to the right.

    `rich.table` takes a hundred times as long, which `mmpipe show` would pay for every record.

    >>> aligned([["turn", "guess"], ["1", "AB"]], right=[0])
    ['turn  guess', '   1  AB']
    """
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(at: int, text: str) -> str:
        gap = " " * (widths[at] - cell_len(text))
        return gap + text if at in right else text + gap

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]


def group_grid(field: str, groups: Mapping[str, Counts], limit: int) -> Grid:
    """List all groups in order or, if there are too many, those with the most faults."""
    values = sorted(groups, key=_numbers_first)
    if len(values) <= limit:
        return _counts_grid(field, [(value, groups[value]) for value in values])
    values.sort(key=lambda value: (-groups[value].faulty, -groups[value].rows))
    rest = sum((groups[value] for value in values[limit:]), Counts())
    rows = [*((value, groups[value]) for value in values[:limit]), ("(the rest)", rest)]
    more = counted(len(values) - limit, "more group")
    return _counts_grid(field, rows, f"most faults first; {more} in _summary.json")


def file_grid(summary: Summary, limit: int) -> Grid | None:
    """List the files with the most faults, if the dataset has several files and any fault."""
    faulty = [(name, counts) for name, counts in (summary.sources or {}).items() if counts.faulty]
    if summary.files < 2 or not faulty:
        return None
    shown = faulty[:limit]
    rest = summary.faulty - sum(counts.faulty for _, counts in shown)
    others = summary.files - len(shown)
    faults = counted(rest, "faulty record") if rest else "no fault"
    note = f"{faults} in {counted(others, 'other file')}" if others else ""
    return _counts_grid("file", shown, note)


def leak_grid(summary: Summary) -> Grid | None:
    """Count, for each two splits, the records of one whose puzzle the other has too."""
    sizes, leaks = summary.splits or {}, summary.leaks or {}
    if len(sizes) < 2:
        return None
    leakiest = sorted(sizes, key=lambda split: -sum(leaks.get(split, {}).values()))
    splits = sorted(leakiest[:_MAX_SPLITS], key=lambda split: (-sizes[split], split))

    def cell(a: str, b: str) -> Cell:
        shared = leaks.get(a, {}).get(b, 0)
        if a == b:
            return Cell("")
        return Cell(f"{shared:,}", aside=percent(shared, sizes[a]) if shared else "")

    more = len(sizes) - len(splits)
    return Grid(
        ["split", "records", *(f"also in {shortened(split, 40)}" for split in splits)],
        [GridRow(a, [number(sizes[a]), *(cell(a, b) for b in splits)]) for a in splits],
        f"{counted(more, 'more split')} in _summary.json" if more else "",
    )


def trend_grid(summary: Summary, earlier: Sequence[Summary]) -> Grid | None:
    """List this run and the latest before it, the newest first."""
    if not earlier:
        return None
    runs = [summary, *reversed(earlier)][:_MAX_RUNS]
    kinds = [kind for kind in ("duplicate", "leak") if any(run.count_of(kind) for run in runs)]

    def row(run: Summary) -> GridRow:
        cells = [Cell(headline(run).answer), number(run.rows), _faults(run)]
        cells += [number(run.count_of(kind)) for kind in kinds]
        name = f"{start_time(run)} (this run)" if run is summary else start_time(run)
        return GridRow(name, [*cells, Cell("passed" if run.passed else "failed")])

    header = ["started", "answer", "records", "with a fault", *kinds, "gates"]
    return Grid(header, [row(run) for run in runs], "the runs that this folder keeps, newest first")


def start_time(summary: Summary) -> str:
    return f"{summary.started_at:%Y-%m-%d %H:%M:%S} UTC" if summary.started_at else "not recorded"


def _counts_grid(title: str, groups: Sequence[tuple[str, Counts]], note: str = "") -> Grid:
    """Tabulate counts, leaving out the kinds of record that no group has."""
    kinds = [kind for kind in _TABULATED if any(counts.count_of(kind) for _, counts in groups)]
    rows = [
        GridRow(name, [number(c.rows), _faults(c), *(number(c.count_of(kind)) for kind in kinds)])
        for name, c in groups
    ]
    return Grid([shortened(title, 60), "records", "with a fault", *kinds], rows, note)


def _faults(counts: Counts) -> Cell:
    return Cell(percent(counts.faulty, counts.rows), counts.faulty / max(counts.rows, 1))


def _numbers_first(value: str) -> tuple[bool, int, str]:
    """Sort numbers by size, ahead of other text."""
    return (False, len(value), value) if value.isdecimal() else (True, 0, value)
