"""However a dataset is spoilt, a run that says "Sound" has the true games in its results."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mmpipe
from mmpipe.report.figures import headline
from tests.cli.test_sound import write
from tests.read.helpers import arrow, lines, parquet, workbook

GAME = mmpipe.Game("mastermind")
SEEDS = range(1)  # raise it for a longer search
TEXT = {
    "format": "text",
    "records": r"## (?P<id>\w+): (?P<secret>\w+)[^#]*",
    "pattern": r"(?P<guess>\w+) -> (?P<exact>\d) black, (?P<misplaced>\d) white",
}


def code(rng):
    return "".join(rng.choices("ABCDEF", k=4))


def games(rng):
    """Six games with no win, as {id: (secret, turns)}."""
    made = {}
    for number in range(6):
        secret = code(rng)
        guesses = [guess for _ in range(4) if (guess := code(rng)) != secret]
        scores = (GAME.score(secret, guess) for guess in guesses)
        made[f"g{number}"] = secret, [(s.guess, s.exact, s.misplaced) for s in scores]
    return made


@dataclass
class Dataset:
    """Two files' rows, and how they are saved. Only the second is spoilt."""

    layout: str  # records, rows or text
    suffix: str
    first: list
    second: list
    name: str = "b{}"
    sheets: bool = False
    damage: list = field(default_factory=list)  # functions of the saved bytes

    def files(self):
        if self.sheets:
            return {"in/a.xlsx": workbook(May=grid(self.first), June=grid(self.second))}
        second = saved(self.second, self.suffix)
        for damage in self.damage:
            second = damage(second)
        name = self.name.format(self.suffix)
        return {f"in/a{self.suffix}": saved(self.first, self.suffix), f"in/{name}": second}


def laid_out(truth, layout):
    rows = []
    for name, (secret, turns) in truth:
        history = [dict(zip(("guess", "exact", "misplaced"), t, strict=True)) for t in turns]
        if layout == "records":
            rows.append({"id": name, "history": history, "secret": secret})
        elif layout == "rows":
            rows += [{"id": name, **turn, "secret": secret} for turn in history]
        else:
            rows += [
                f"## {name}: {secret}",
                *("{} -> {} black, {} white".format(*t) for t in turns),
            ]
    return rows


def grid(rows):
    header = list(dict.fromkeys(name for row in rows for name in row))
    cells = ([row.get(name) for name in header] for row in rows)
    return [header, *([json.dumps(c) if isinstance(c, list) else c for c in row] for row in cells)]


def saved(rows, suffix):
    if suffix == ".csv":
        csv.writer(sink := io.StringIO()).writerows(grid(rows))
        return sink.getvalue().encode()
    if suffix in (".parquet", ".arrow"):
        rows = [dict.fromkeys(grid(rows)[0]) | row for row in rows]
    if suffix.startswith(".jsonl."):  # two streams, as `cat` joins them
        compress = {"gz": gzip, "xz": lzma, "bz2": bz2}[suffix.rpartition(".")[2]].compress
        return compress(lines(rows[:1]).encode()) + compress(lines(rows[1:]).encode())
    return {
        ".jsonl": lambda: lines(rows).encode(),
        ".json": lambda: json.dumps(rows, indent=1).encode(),
        ".parquet": lambda: parquet(pa.Table.from_pylist(rows)),
        ".arrow": lambda: arrow(rows, pa.ipc.new_file),
        ".xlsx": lambda: workbook(Games=grid(rows)),
        ".md": lambda: "\n".join(rows).encode(),
    }[suffix]()


def renamed(row, old, new):
    return {new if name == old else name: value for name, value in row.items()}


def a_turn(data, rng):
    row = rng.choice(data.second)
    return row if data.layout == "rows" else rng.choice(row["history"])


def secret_column_renamed(data, rng):
    name = rng.choice(["Secret", "answer", "target", "Secret Code", "solution", "secret "])
    data.second = [renamed(row, "secret", name) for row in data.second]


def secret_column_misspelt(data, rng):
    name = rng.choice(["secert", "secet", "secrett"])
    data.second = [renamed(row, "secret", name) for row in data.second]


def one_secret_renamed(data, rng):
    at = rng.randrange(len(data.second))
    data.second[at] = renamed(data.second[at], "secret", rng.choice(["Secret", "SECRET"]))


def score_left_out(data, rng):
    a_turn(data, rng)[rng.choice(["exact", "misplaced"])] = None


def guess_mistyped(data, rng):
    turn = a_turn(data, rng)
    guess = turn["guess"]
    turn["guess"] = rng.choice([guess.lower(), guess[:3], f" {guess} ", None, "#N/A"])


def file_renamed(data, rng):
    data.name = rng.choice(["b", "b{}.bak", "b.dat", "b{} (1)", "more/b{}"])


def file_cut_short(data, rng):
    # Less could leave a whole row of CSV that lacks its last cell, which nothing can tell.
    data.damage.append(lambda stored: stored[: -rng.randrange(8, 14)])


def byte_damaged(data, rng):
    data.damage.append(lambda stored: stored[:-30] + bytes([stored[-30] ^ 0x55]) + stored[-29:])


def second_sheet(data, rng):
    data.sheets = True


def id_mistyped(data, rng):
    row = rng.choice(data.second)
    row["id"] = rng.choice([f"{row['id']} ", f"\xa0{row['id']}", row["id"].upper()])


def row_added_later(data, rng):
    turns = sum(row["id"] == data.second[0]["id"] for row in data.second)
    data.second.append(data.second.pop(turns - 1))


def row_in_another_file(data, rng):
    data.first.insert(rng.choice([0, len(data.first)]), data.second.pop(0))


def line_mistyped(data, rng):
    at = rng.choice([at for at, line in enumerate(data.second) if "->" in line])
    typo = rng.choice([("->", "- >"), (" -> ", ": "), ("black", "balck"), (",", ""), ("->", "→")])
    data.second[at] = data.second[at].replace(*typo)


def heading_mistyped(data, rng):
    at = rng.choice([at for at, line in enumerate(data.second) if "##" in line])
    data.second[at] = data.second[at].replace(*rng.choice([("## ", "##"), (":", ""), ("##", "#")]))


TABLES = (".jsonl", ".json", ".csv", ".parquet", ".arrow", ".xlsx")
COMPRESSED = (".jsonl.gz", ".jsonl.xz", ".jsonl.bz2")
FORMS = [(layout, suffix) for layout in ("records", "rows") for suffix in TABLES]
FORMS += [*(("records", suffix) for suffix in COMPRESSED), ("text", ".md")]


def spoilers(layout, suffix):
    if layout == "text":
        return [line_mistyped, heading_mistyped, file_cut_short] * 2
    if suffix in COMPRESSED:
        return [file_renamed, file_cut_short, byte_damaged]
    chosen = [secret_column_renamed, one_secret_renamed, score_left_out, guess_mistyped]
    chosen += [secret_column_misspelt, file_renamed, *([second_sheet] if suffix == ".xlsx" else [])]
    if layout == "rows":
        return [*chosen, id_mistyped, row_added_later, row_in_another_file]
    return [*chosen, file_cut_short]


def said_sound(data, folder):
    """Return the games in the results of a run that says "Sound", and otherwise None."""
    write(folder, data.files())
    source = {"path": str(folder / "in"), **(TEXT if data.layout == "text" else {})}
    settings = {"input": source, "output": {"path": str(folder / "out")}, "rules": "mastermind"}
    try:
        summary = mmpipe.run(settings | {"cluster": {"workers": 0}})
    except (mmpipe.ConfigError, mmpipe.RunError) as error:
        if "internal error" in str(error):
            raise
        return None
    assert summary.passed == (headline(summary).answer == "Sound")
    if not summary.passed:
        return None
    return sorted(
        (row["secret"] or "", [(t["guess"], t["exact"], t["misplaced"]) for t in row["history"]])
        for row in pq.read_table(folder / "out").to_pylist()
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("layout", "suffix"), FORMS)
def test_sound_is_said_only_of_the_truth(tmp_path, layout, suffix, seed):
    rng = random.Random(f"{layout} {suffix} {seed}")
    truth = list(games(rng).items())
    true_games = sorted(game for _, game in truth)

    def dataset():
        return Dataset(layout, suffix, laid_out(truth[:3], layout), laid_out(truth[3:], layout))

    assert said_sound(dataset(), tmp_path / "whole") == true_games
    misread = []
    for number, spoil in enumerate(spoilers(layout, suffix)):
        spoil(data := dataset(), rng)
        if said_sound(data, tmp_path / f"{number}") not in (None, true_games):
            misread.append(f"{number}: {spoil.__name__}")
    assert misread == []
