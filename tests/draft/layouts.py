"""Seeded datasets that are laid out as public ones are. The wording and the games are made up."""
# ruff: noqa: E501

import csv
import io
import json
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tests.cli.commands import mmpipe
from tests.read.helpers import workbook

DIGITS, COLOURS = "0123456789", ["red", "blue", "green", "yellow", "purple", "orange"]
WORDS = """crane slate plank blank plant level lever audio pious tiger mango jumpy quick waltz vexed
fjord nymph glyph brick shout dwarf spoon geese abbey cabin ozone hotel ridge tulip whisk""".split()  # noqa: SIM905
NUMBERS = ["no", "one", "two", "three", "four", "five", "six"]


class Turn(NamedTuple):
    guess: list
    marks: str

    code = property(lambda self: joined(self.guess))
    exact = property(lambda self: self.marks.count("G"))
    misplaced = property(lambda self: self.marks.count("Y"))


class Game(NamedTuple):
    id: int
    secret: list
    turns: list

    code = property(lambda self: joined(self.secret))


@dataclass
class Layout:
    name: str
    file: str
    draw: object  # a random code, given a generator and the game's number
    save: object  # games to the file's content
    feedback: str = "pegs"
    rules: str | None = None  # given to init, where the data cannot show them
    secrets: bool = True


def joined(code):
    return ("" if all(len(symbol) == 1 for symbol in code) else " ").join(code)


def marks(secret, guess):
    spare, out = Counter(s for s, g in zip(secret, guess, strict=True) if s != g), ""
    for s, g in zip(secret, guess, strict=True):
        out += "G" if s == g else "Y" if spare[g] > 0 else "-"
        spare[g] -= s != g
    return out


def games(layout, count=200, seed=""):
    """Every tenth game has a first turn that was scored against another secret."""
    rng = random.Random(f"{layout.name}{seed}")
    for n in range(count):
        secret = layout.draw(rng, n)
        guesses = [layout.draw(rng, n) for _ in range(rng.randint(2, 5))]
        against = [layout.draw(rng, n) if n % 10 == 9 else secret, *[secret] * 4]
        yield Game(
            n + 1, secret, [Turn(g, marks(s, g)) for s, g in zip(against, guesses, strict=False)]
        )


def picks(symbols, length):
    return lambda rng, n: rng.choices(symbols, k=length)


def digits(*lengths):
    return lambda rng, n: rng.sample(DIGITS, lengths[n % len(lengths)])


def word(rng, n):
    return list(rng.choice(WORDS))


def each(record):
    return lambda games: list(map(record, games))


def sheet(header, rows, **dialect):
    def save(games):
        csv.writer(text := io.StringIO(), **dialect).writerows(
            [header, *(r for g in games for r in rows(g))]
        )
        return text.getvalue()

    return save


def table(record):
    def save(games):
        pq.write_table(pa.Table.from_pylist(list(map(record, games))), sink := io.BytesIO())
        return sink.getvalue()

    return save


def told(turn, exact, misplaced, absent):
    return [{"G": exact, "Y": misplaced, "-": absent}[mark] for mark in turn.marks]


def chat(opening, game, guess, reply, keys=("role", "content"), roles=("assistant", "user")):
    said = [pair for t in game.turns for pair in zip(roles, (guess(t), reply(t)), strict=True)]
    return [dict(zip(keys, pair, strict=True)) for pair in [("system", opening), *said]]


def lock(turn):
    parts = [
        f"{NUMBERS[n]} {'digit is' if n == 1 else 'digits are'} correct {where}"
        for n, where in ((turn.exact, "and well placed"), (turn.misplaced, "but wrongly placed"))
        if n
    ]
    return ", ".join(parts).capitalize() or "Nothing is correct"


# fmt: off
LAYOUTS = [
    Layout("other names, and a length for each record", "a.jsonl", digits(3, 4, 5), each(lambda g: {
        "uid": g.id, "size": len(g.secret), "answer": g.code, "level": "easy",
        "clues": [{"attempt": t.code, "strikes": t.exact, "balls": t.misplaced} for t in g.turns]})),
    Layout("a document with a header", "a.json", digits(4), lambda games: json.dumps({
        "setup": {"model": "small"}, "metrics": {"games": len(games)},
        "games": [{"target": g.code, "log": [[t.code, [t.exact, t.misplaced]] for t in g.turns]}
                  for g in games]})),
    Layout("colour names in lists", "a.jsonl", picks(COLOURS, 4), each(lambda g: {
        "game": {"colours": COLOURS, "hidden_code": g.secret},
        "moves": [{"pegs": t.guess, "result": {"black": t.exact, "white": t.misplaced}}
                  for t in g.turns]})),
    Layout("two lists", "a.parquet", digits(4), table(lambda g: {
        "solution": g.code, "guesses": [t.code for t in g.turns],
        "responses": [f"{t.exact}A{t.misplaced}B" for t in g.turns]})),
    Layout("a map from guess to score", "a.jsonl", digits(6), each(lambda g: {
        "code": g.code, "guesses": {t.code: t.exact for t in g.turns}}), "exact"),
    Layout("turns in a question", "a.csv", digits(4), sheet(["question", "answer"], lambda g: [[
        "Find the number. Its 4 digits differ.\n" + "".join(
            f"  {k}. Guess: {t.code} -> {t.exact} Strike(s), {t.misplaced} Ball(s)\n"
            for k, t in enumerate(g.turns, 1)) + "Reply like this: Answer: 1234", g.code]])),
    Layout("a lock's sentences", "a.jsonl", digits(3), each(lambda g: {
        "puzzle": "Open the lock.\n" + "\n".join(f"{t.code}: {lock(t)}" for t in g.turns),
        "answer": g.code})),
    Layout("a chat of pegs", "a.jsonl", picks("ABCDEF", 4), each(lambda g: {"messages": chat(
        "Find my code. If it were ABCD, the guess ABDC would get 2 black, 2 white.", g,
        lambda t: f"Perhaps FFFF is too bold. I play {t.code}.",
        lambda t: f"Guess {t.code}: {t.exact} black, {t.misplaced} white.")}),
        rules="mastermind", secrets=False),
    Layout("a chat whose marks are the next message", "a.parquet", word, table(lambda g: {
        "word": g.code, "conversations": chat(
            "Play Wordle. g is green, y is yellow and b is black.", g,
            lambda t: f"Thought: these vowels might help.\nAction: {' '.join(t.guess)}",
            lambda t: " ".join(told(t, "g", "y", "b")), ("from", "value"), ("gpt", "human"))}),
        "positional"),
    Layout("a sentence for each letter", "a.json", word, lambda games: json.dumps([{
        "secret_word": g.code, "rounds": [{"guess": t.code, "reply": " ".join(
            f"The letter {letter} is {place}." for letter, place in zip(t.guess, told(
                t, "in the right place", "in the word but in the wrong place", "not in the word"),
                strict=True))} for t in g.turns]} for g in games], indent=1), "positional"),
    Layout("a cell for each letter", "a.jsonl", word, each(lambda g: {
        "solution": g.code, "board": [[{"letter": letter, "state": state} for letter, state in zip(
            t.guess, told(t, "correct", "present", "absent"), strict=True)] for t in g.turns]}),
        "positional"),
    Layout("positions grouped by colour", "a.jsonl", word, each(lambda g: {
        "target": g.code, "guesses": [{"word": t.code, **{
            colour: [at for at, mark in enumerate(t.marks) if mark == wanted]
            for colour, wanted in (("green", "G"), ("yellow", "Y"), ("gray", "-"))}} for t in g.turns]}),
        "positional"),
    Layout("marks as digits", "a.jsonl", word, each(lambda g: {
        "target": g.code.upper(), "steps": [[t.code.upper(), told(t, 2, 1, 0)] for t in g.turns]}),
        "positional"),
    Layout("a row for each turn", "a.csv", picks("123456", 4), sheet(
        ["Row", "Game", "Round", "Attempt", "Hits", "Blows", "Code"],
        lambda g: [[g.id * 10 + k, f"G{g.id}", k, t.code, t.exact, t.misplaced, g.code]
                   for k, t in enumerate(g.turns, 1)], delimiter=";")),
    Layout("columns for each turn", "a.xlsx", word, lambda games: workbook(Games=[
        ["Day", "Answer", *(f"{name} {k}" for k in range(1, 6) for name in ("Guess", "Result"))],
        *([g.id, g.code, *(cell for t in g.turns for cell in (t.code, "".join(told(t, "🟩", "🟨", "⬛"))))]
          for g in games)]), "positional"),
    Layout("notes with a heading for each game", "a.txt", picks("ABCDEF", 4), lambda games: "".join(
        f"Game {g.id}, secret {g.code}\n" + "".join(f"{t.code} B{t.exact}W{t.misplaced}\n" for t in g.turns)
        + "\n" for g in games)),
]
# fmt: on


def write(path, content):
    """Save records as JSON lines, text or bytes, or a folder of those from a mapping."""
    if isinstance(content, dict):
        for name, each in content.items():
            write(path / name, each)
        return
    if isinstance(content, list):
        content = "".join(json.dumps(record) + "\n" for record in content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def score(turn, feedback):
    return {
        "pegs": {"exact": turn.exact, "misplaced": turn.misplaced},
        "exact": {"exact": turn.exact},
        "common": {"common": turn.exact + turn.misplaced},
        "positional": {"marks": turn.marks},
    }[feedback]


def truth(game, layout):
    turns = [(turn.code.lower(), score(turn, layout.feedback)) for turn in game.turns]
    right = [score(Turn(t.guess, marks(game.secret, t.guess)), layout.feedback) for t in game.turns]
    return turns, [told for _, told in turns] == right if layout.secrets else None


def found(row):
    turns = [
        (turn["guess"].lower(), {k: v for k, v in turn.items() if k != "guess" and v is not None})
        for turn in row["history"] or []
    ]
    return turns, row["secret_ok"]


def outcome(layout, folder, seed="", count=200):
    """Draft a config and run it, and return right, refused or wrong, with what was printed.

    It is right if every turn, secret and verdict is found, the planted wrong scores included.
    """
    made = list(games(layout, count, seed))
    write(folder / layout.file, layout.save(made))
    rules = ["--rules", layout.rules] if layout.rules else []
    drafted = mmpipe("init", layout.file, "-o", "job.yaml", *rules, cwd=folder, code=None)
    if drafted.exit_code:
        assert drafted.exit_code == 2, drafted.stderr
        return "refused", drafted.stderr
    fixed = ("output.path=out", "output.format=jsonl", "cluster.workers=0")
    ran = mmpipe("run", "job.yaml", *(f"--set={each}" for each in fixed), cwd=folder, code=None)
    parts = sorted(Path(folder, "out").glob("part-*.jsonl"))
    rows = [json.loads(line) for part in parts for line in part.read_text().splitlines()]
    is_right = (
        ran.exit_code < 2
        and all(row["verdict"] == "feasible" for row in rows if row["secret_ok"])
        and list(map(found, rows)) == [truth(game, layout) for game in made]
    )
    return "right" if is_right else "wrong", (folder / "job.yaml").read_text() + ran.stderr
