"""`mmpipe check` and `mmpipe play`: one puzzle, from the command line or the keyboard."""

import io
import json
import os
import random
import sys
import uuid
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO

from mmpipe.cli.exits import complain
from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import VerifyConfig
from mmpipe.errors import ConfigError
from mmpipe.game.codes import read_guess
from mmpipe.game.history import hard_mode_objection, plain_turn
from mmpipe.game.notation import describe_score, format_score
from mmpipe.game.record import read_record
from mmpipe.game.rules import ABSENT, EXACT, MISPLACED, Code, Rules, Score
from mmpipe.game.scoring import score
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.phrases import printable_json
from mmpipe.parsing.values import shown
from mmpipe.read.registry import writable_format
from mmpipe.report.boards import Board, codes_that_fit
from mmpipe.results.result import columns_for
from mmpipe.results.verify import invalid_result, verify_record

_EXITS = {"feasible": 0, "infeasible": 1, "invalid": 2, "unknown": 3}
_WRONG_SECRET = 1


def check_puzzle(rules: Rules, turns: Sequence[str], as_json: bool, secret: str | None) -> int:
    """Print one puzzle's result, and return the exit code of its verdict or its wrong secret."""
    spec = VerifySpec(rules, verify=VerifyConfig(explain=True))
    fields: dict[str, object] = {"history": [_turn(text, rules) for text in turns]}
    if secret is not None:
        fields["secret"] = secret
    try:
        result = verify_record(read_record(fields, rules), spec)
    except Invalid as fault:
        result = invalid_result(fault, dump_json(fields))
    if as_json:
        print(printable_json(result.model_dump_json(include=set(columns_for(spec)))))
    elif result.verdict == "invalid":
        complain(Board(result).lines()[0])
    else:
        print(*Board(result).lines(), sep="\n")
    return _WRONG_SECRET if result.secret_ok is False else _EXITS[result.verdict]


def _turn(text: str, rules: Rules) -> tuple[str, str]:
    guess, equals, feedback = text.rpartition("=") if "=" in rules.numbers else text.partition("=")
    if not equals:
        raise ConfigError(f"{shown(text)} is not GUESS=FEEDBACK, such as ADFE=ooxx or ADFE=2,2")
    return guess, feedback


_TRIES = 10


class Round:
    """One game against a random secret."""

    def __init__(self, rules: Rules, seed: int | None) -> None:
        self.rules = rules
        self.secret = _pick(rules, random.Random(seed))
        self.tries = _TRIES if rules.max_turns is None else rules.max_turns
        self.history: list[tuple[Code, Score]] = []

    @property
    def won(self) -> bool:
        return bool(self.history) and self.history[-1][0] == self.secret

    def turns(self) -> list[dict[str, object]]:
        return [plain_turn(self.rules, guess, told) for guess, told in self.history]

    def answer(self, typed: str) -> str | None:
        """Return the reply to a line, or None to quit. A legal guess is never a command."""
        try:
            guess = read_guess(typed, self.rules)
        except Invalid as fault:
            if typed.lower() in ("quit", "exit", "/quit"):
                return None
            if typed.lower() in ("hint", "/hint"):
                return self._hint()
            return f"The {fault}. Try again."
        if objection := hard_mode_objection(self.rules, self.history, guess):
            return f"The guess {objection}. Try again."
        told = score(self.rules, self.secret, guess)
        self.history.append((guess, told))
        return format_score(self.rules, told) or "(no match)"

    def _hint(self) -> str:
        record = read_record({"history": self.turns()}, self.rules)
        result = verify_record(record, VerifySpec(verify=VerifyConfig(examples=1)))
        if not result.examples:
            return "No hint: no code was found in time."
        return f"{codes_that_fit(result).capitalize()}, such as {result.examples[0]}."


def play_game(rules: Rules, seed: int | None, save: Path | None) -> None:
    """Play one game at the keyboard, and append it to the file `save`."""
    game = Round(rules, seed)
    with _open_log(save) if save else nullcontext() as log:
        print(_instructions(game))
        try:
            _take_turns(game)
        finally:
            if log and game.history:
                _append(log, game)
            ending = f"You won on try {len(game.history)}!" if game.won else "Game over."
            print(f"{ending} The secret was {game.rules.format_code(game.secret)}.")


def _take_turns(game: Round) -> None:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (gives `input` line editing)
    while len(game.history) < game.tries and not game.won:
        try:
            typed = input(f"Try {len(game.history) + 1} of {game.tries}: ").strip()
        except EOFError:
            print()
            return
        if typed:
            if (reply := game.answer(typed)) is None:
                return
            print(reply)


def _pick(rules: Rules, rng: random.Random) -> Code:
    if rules.words is not None:
        return rules.word(rng.randrange(rules.size))
    draw = rng.choices if rules.repeats else rng.sample
    while rules.objection(code := bytes(draw(range(rules.symbols), k=rules.length))):
        pass
    return code


def _instructions(game: Round) -> str:
    rules = game.rules
    limits = ["with repeats" if rules.repeats else "all different"]
    if rules.banned_first >= 0:
        limits.append("not starting with 0")
    if rules.words is not None:
        limits.append("from a list")
    slash = "/" if rules.length == 4 and all(letter in rules.numbers for letter in "hint") else ""
    return (
        f"I picked {rules.length} of {rules.separator.join(rules.alphabet)}, {', '.join(limits)}."
        f" You have {game.tries} tries.\n{_legend(rules)}\n"
        f"Type a guess, {slash}hint or {slash}quit."
    )


def _legend(rules: Rules) -> str:
    if rules.feedback == "positional":
        exact, misplaced, absent = (format_score(rules, (m,)) for m in (EXACT, MISPLACED, ABSENT))
        marks = f"{exact} in its place, {misplaced} elsewhere, {absent} absent"
        return f"Each symbol is marked {marks}."
    if rules.feedback != "pegs":
        where = "in the right place" if rules.feedback == "exact" else "in the secret, anywhere"
        return f"I answer with how many of your symbols are {where}."
    return (
        f"An answer of {format_score(rules, (1, 2))} means {describe_score(rules, (1, 2))}:"
        " one symbol in the right place, and two that belong elsewhere."
    )


def _open_log(path: Path) -> IO[bytes]:
    """Open the file for `--save`, before the game, so that no game is played and then lost."""
    if writable_format(path.name) != "jsonl":
        raise ConfigError(f"--save: {path} must end in .jsonl")
    try:
        return path.open("a+b")
    except OSError as error:
        raise ConfigError(f"--save: cannot write {path}: {error.strerror}") from None


def _append(log: IO[bytes], game: Round) -> None:
    record = {
        "id": str(uuid.uuid4()),
        "history": game.turns(),
        "secret": game.rules.format_code(game.secret),
        "rules": json.loads(game.rules.json),
    }
    log.seek(max(0, log.seek(0, os.SEEK_END) - 1))
    newline = "" if log.read(1) in (b"", b"\n") else "\n"
    log.write(f"{newline}{json.dumps(record, ensure_ascii=False)}\n".encode())
