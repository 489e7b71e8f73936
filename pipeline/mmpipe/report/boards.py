"""Show one result as a game board, with the turns at fault marked. Nothing is solved again."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from mmpipe.diagnosis.evidence import logged_score, result_rules
from mmpipe.game.codes import read_code
from mmpipe.game.notation import describe_score
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.scoring import score
from mmpipe.parsing.phrases import agreeing, clipped, joined
from mmpipe.parsing.values import counted, printable
from mmpipe.report.figures import aligned
from mmpipe.results.result import Result

_MOST_TURNS = 12  # on the page, and named in a sentence
_MOST_PEGS = 8
_MARK_NAMES = ("absent", "misplaced", "exact")


class BoardTurn(NamedTuple):
    number: int
    guess: Code
    score: Score
    feedback: str
    fault: str  # empty for a turn that is not at fault


class Board:
    """A result's puzzle and its faults, for the terminal and the page."""

    def __init__(self, result: Result) -> None:
        self.result = result

    @cached_property
    def rules(self) -> Rules:
        """The game. Only a result with a history has one."""
        return result_rules(self.result.rules or "")

    @cached_property
    def secret(self) -> Code | None:
        return None if self.result.secret is None else read_code(self.result.secret, self.rules)

    @cached_property
    def turns(self) -> list[BoardTurn]:
        turns = []
        for number, turn in enumerate(self.result.history or (), 1):
            guess, logged = read_code(turn.guess, self.rules), logged_score(self.rules, dict(turn))
            feedback, fault = describe_score(self.rules, logged), self._fault(number, guess, logged)
            turns.append(BoardTurn(number, guess, logged, feedback, fault))
        return turns

    def _fault(self, number: int, guess: Code, logged: Score) -> str:
        """Say what is wrong with a turn. A secret shows that better than a conflict does."""
        rules, conflict = self.rules, self.result.conflict or []
        if self.secret is not None:
            right = score(rules, self.secret, guess)
            return "" if right == logged else f"the secret gives {describe_score(rules, right)}"
        if rules.feedback != "positional" and (min(logged) < 0 or sum(logged) > rules.length):
            return "out of range" if self.result.verdict == "invalid" else "no code gives this"
        if number not in conflict:
            return ""
        if len(conflict) == 1:
            return "no code gives this"
        is_suspect = number in (self.result.suspects or ())
        return "in conflict; the rest fit without it" if is_suspect else "in conflict"

    def faults(self) -> Iterator[str]:
        """Yield a phrase for each fault of a valid record."""
        result = self.result
        if result.conflict:
            yield f"turns in conflict: {', '.join(map(str, result.conflict))}"
        if result.secret_ok is False:
            wrong = [turn.number for turn in self.turns if turn.fault]
            named = f"{'turn' if len(wrong) == 1 else 'turns'} {joined(wrong)}"
            turns = named if len(wrong) <= _MOST_TURNS else counted(len(wrong), "turn")
            yield f"wrong secret: {result.secret} contradicts {turns}"
        if result.expected_ok is False:
            yield f"wrong label: {codes_that_fit(result)}, and its label or count says otherwise"
        if result.key_ok is False:
            fitting = [at for at, fits in enumerate(result.options_fit or ()) if fits]
            names = ", ".join(chr(ord("A") + at) if at < 26 else str(at) for at in fitting)
            yield f"wrong key: the options that fit are {names or 'none'}"

    def reason(self) -> str:
        """Say in one line why the record is faulty or undecided."""
        result = self.result
        reason = result.error or result.explanation or "; ".join(self.faults())
        if not reason and result.verdict == "infeasible":
            reason = "no code fits every turn; set verify.explain=true to find those in conflict"
        return clipped(reason or next(self._verdict()), 500)

    def lines(self) -> list[str]:
        """Return the verdict, the faults, the turns and the explanation, safe to print."""
        result = self.result
        lines = [*self._verdict(), *self.faults()]
        if result.secret_ok and result.secret is not None:
            lines.append(f"secret: {result.secret} fits every turn")
        if result.answer_verdict:
            lines.append(f"answer: {result.answer_verdict}")
        if result.skipped_turns:
            lines.append(f"turns skipped: {', '.join(map(str, result.skipped_turns))}")
        if self.turns:
            lines += ["", *self._table()]
        if result.explanation:
            lines += ["", result.explanation]
        return list(map(printable, lines))

    def _verdict(self) -> Iterator[str]:
        result = self.result
        match result.verdict:
            case "invalid":
                yield f"invalid ({result.error_code}): {result.error}"
                yield f"record: {clipped(result.record or '', 400)}"
            case "unknown":
                yield "unknown: the budget ran out with no code found and no proof that none fits"
            case "infeasible":
                yield "infeasible: no code fits"
            case "feasible":
                yield f"feasible: {codes_that_fit(result)}"
                if examples := result.examples:
                    are_all = result.count_exact and result.count == len(examples)
                    yield f"examples: {', '.join(examples if are_all else [*examples, '...'])}"

    def _table(self) -> list[str]:
        left = ["?" if codes is None else f"{codes:,}" for codes in self.result.remaining or ()]
        rows = [["turn", "guess", "feedback", *(["codes left"] if left else []), ""]]
        for at, turn in enumerate(self.turns):
            guess = printable(self.rules.format_code(turn.guess))
            rows.append([str(turn.number), guess, turn.feedback, *left[at : at + 1], turn.fault])
        return aligned(rows, right=(0, 3) if left else (0,))

    def drawn_turns(self) -> list[BoardTurn]:
        """Return the turns for the page: of a long history, those at fault, then the earliest."""
        return sorted(sorted(self.turns, key=lambda turn: not turn.fault)[:_MOST_TURNS])

    def tiles(self, code: Code, logged: Score = ()) -> list[tuple[str, str]]:
        """Return each symbol of a code, with the name of its mark if the game gives one."""
        marked = logged and self.rules.feedback == "positional"
        return [
            (clipped(self.rules.alphabet[symbol], 12), _MARK_NAMES[logged[at]] if marked else "")
            for at, symbol in enumerate(code)
        ]

    def pegs(self, logged: Score) -> list[str]:
        """Return the name of each peg of a score, or none if pegs would not show it well."""
        length, has_pegs = self.rules.length, self.rules.feedback in ("pegs", "exact")
        if not has_pegs or min(logged) < 0 or max(length, sum(logged)) > _MOST_PEGS:
            return []
        pegs = ["exact"] * logged[0] + ["misplaced"] * sum(logged[1:])
        return pegs + ["absent"] * (length - len(pegs))


def codes_that_fit(result: Result) -> str:
    """Say how many codes fit, or at least how many.

    >>> codes_that_fit(Result(verdict="feasible", count=2, count_exact=False))
    'at least 2 codes fit'
    """
    fit = agreeing(result.count or 0, "code fits", "codes fit")
    return fit if result.count_exact else f"at least {fit}"
