"""Read a place's turns: choose the guess, the score and the secret, by words and then by fit.

Under the right reading, secrets give the scores that are written. With no secret, most games
have some code that fits.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import VerifyConfig
from mmpipe.draft import words
from mmpipe.draft.fields import Field, Symbols, commonest, is_most
from mmpipe.draft.histories import Chosen, History
from mmpipe.draft.scores import DETAIL, Guesses, Scoring
from mmpipe.game.history import plain_turn
from mmpipe.game.rulebook import RulesSpec
from mmpipe.game.rules import Rules, Score
from mmpipe.game.scoring import is_win, score
from mmpipe.parsing.values import counted, shown
from mmpipe.results.verify import verify_frame

_MOST_TURNS, _MOST_GUESSES, _MOST_SOLVED = 60, 4, 100
_SOLVING = VerifySpec(verify=VerifyConfig(count="unique", examples=0, budget_seconds=0.05))
#: Shares that fit: more than chance gives, and enough to stand in for a name.
_PLAUSIBLE, _CONVINCING = 0.55, 0.75

_KINDS = {
    "positional": "a score marks each position",
    "pegs": "a score is exact and then misplaced",
    "exact": "a score counts exact matches",
    "common": "a score counts the symbols in common",
}

Turn = tuple[Symbols, Score]


@dataclass(frozen=True)
class Reading:
    """What each record's turns and secret are taken to be."""

    history: History
    guess: Field
    scoring: Scoring
    secret: Field | None = None
    doubt: str = ""  # what the sample leaves open, if that changes results

    @property
    def chosen(self) -> Chosen:
        return {"guess": self.guess, **self.scoring.members}

    @cached_property
    def games(self) -> list[list[Turn]]:
        """Each record's turns that can be read."""
        turns = list(zip(self.guess.codes, self.scoring.scores, strict=True))
        bounds = pairwise(accumulate(self.history.sizes, initial=0))
        return [[(c, s) for c, s in turns[start:stop] if c and s] for start, stop in bounds]

    @cached_property
    def lengths(self) -> list[int | None]:
        """The length of each record's codes."""
        return [commonest(len(code) for code, _ in game) if game else None for game in self.games]

    @cached_property
    def covered(self) -> set[tuple[int, Symbols]]:
        """The different guesses of each record."""
        games = enumerate(self.games)
        return {(at, c) for at, game in games for c, _ in game if len(c) == self.lengths[at]}

    @cached_property
    def secrets(self) -> list[Symbols | None]:
        """Each record's secret, if it has one of the right length."""
        codes = self.secret.codes if self.secret else [None] * len(self.games)
        return [c if c and len(c) == n else None for c, n in zip(codes, self.lengths, strict=True)]

    def is_win(self, turn: Turn) -> bool:
        return is_win(self._rules(len(turn[0])), turn[1])

    def _rules(self, length: int, alphabet: Symbols = ()) -> Rules:
        return Rules(length, alphabet, feedback=self.scoring.feedback)

    @cached_property
    def fits(self) -> dict[object, bool]:
        """Whether the secret gives each turn's score, or else whether a code fits each game."""
        if self.secret is None:
            return dict(enumerate(self._feasible()))
        rules = self._rules(0)
        return {
            (at, turn): score(rules, secret, code) == told
            for at, (secret, game) in enumerate(zip(self.secrets, self.games, strict=True))
            for turn, (code, told) in enumerate(game)
            if secret and len(secret) == len(code)
        }

    def _feasible(self) -> list[bool]:
        games = self.games[:_MOST_SOLVED]
        symbols = sorted({symbol for game in games for code, _ in game for symbol in code})
        alphabet = tuple(map(str, range(len(symbols) + (len(symbols) > 10))))  # one never guessed
        records = []
        for game, length in zip(games, self.lengths, strict=False):
            rules = self._rules(length or 2, alphabet)
            turns = [plain_turn(rules, bytes(map(symbols.index, c)), told) for c, told in game]
            records.append({"rules": rules.json, "history": turns})
        verdicts = verify_frame(records, _SOLVING)["verdict"].to_pylist()
        return [verdict in ("feasible", "unknown") for verdict in verdicts]

    @property
    def fit(self) -> float:
        return sum(self.fits.values()) / max(len(self.fits), 1)

    @property
    def merit(self) -> float:
        """The different turns that fit, less all that is read and does not."""
        turns = sum(map(len, self.games))
        return (
            self.fit * len(self.covered)
            - (sum(self.history.sizes) - self.fit * turns)
            - turns / 1e6
        )

    @property
    def detail(self) -> int:
        return DETAIL[self.scoring.feedback]

    @property
    def evidence(self) -> str:
        fitting, whole = sum(self.fits.values()), len(self.fits)
        if self.secret is None:
            return f"some code fits {fitting:,} of {counted(whole, 'game')}"
        return f"the secrets give the scores of {fitting:,} of {counted(whole, 'turn')}"

    def beats(self, other: "Reading") -> bool:
        """Whether this reading fits so much better than another that it cannot be chance."""
        gains = sum(fits and not other.fits.get(key) for key, fits in self.fits.items())
        losses = sum(fits and not self.fits.get(key) for key, fits in other.fits.items())
        return gains >= 3 + 3 * losses


def read_turns(
    history: History,
    secrets: Callable[[], Sequence[Field]],
    given: RulesSpec | None,
    trusts_words: bool,
    needs_secret: bool,
) -> Reading | None:
    """Return the best reading of a place, or None if it holds no turns.

    Unless `trusts_words`, it must fit, as the place itself was found by trial. If it
    `needs_secret`, guesses that match no secret are passed over.
    """
    if not 0 < sum(history.sizes) <= _MOST_TURNS * len(history.sizes):
        return None
    found = []
    for guess in _guesses(history):
        others = [
            m for m in history.members if guess not in (m, m.whole, m.whole and m.whole.whole)
        ]
        others = [member for member in others if member.codes != guess.codes]
        if scorings := Guesses(guess.codes, given).scorings(others):
            # A field called `history` has the documented order, however badly that fits.
            if is_documented := history.place.expression.lower() == "history" and not guess.name:
                scorings = [replace(s, by_words=s.by_words or _is_pair(s)) for s in scorings]
            detail = max(DETAIL[each.feedback] for each in scorings)
            rivals = [Reading(history, guess, s) for s in scorings if DETAIL[s.feedback] == detail]
            is_named = guess.name in words.GUESS or is_documented
            is_named = is_named and trusts_words and history.is_adjacent
            rivals = list(filter(_are_games, rivals))
            secret, doubt = _secret(rivals, secrets()) if rivals else (None, "")
            rivals = [replace(each, secret=secret, doubt=doubt) for each in rivals]
            if rivals and (secret or not needs_secret) and (best := _choose(rivals, is_named)):
                found.append(best)
    return max(found, key=lambda each: (_plainness(each.guess), each.fit), default=None)


def _is_pair(scoring: Scoring) -> bool:
    return scoring.is_usual and not scoring.notation


def _plainness(guess: Field) -> tuple[bool, bool]:
    """Rank a guess's name: `guess` is surer than `best_guess`, and that than `word`."""
    return guess.name in words.GUESS and " " not in words.spaced(
        guess.name
    ), guess.name in words.GUESS


def _guesses(history: History) -> list[Field]:
    """Return the members that may be the guess."""
    able = [
        member
        for member in history.members
        if is_most(member.codes, 0.4)
        and member.name not in words.ID
        and words.secret_rank(member.name) < 3
        and is_most(c for c, v in zip(member.codes, member.values, strict=True) if v is not None)
    ]
    able = [member for member in able if _is_even(member, history)]
    return sorted(able, key=_plainness, reverse=True)[:_MOST_GUESSES]


def _by_record(member: Field, history: History) -> Iterator[list[Symbols]]:
    for start, stop in pairwise(accumulate(history.sizes, initial=0)):
        yield [code for code in member.codes[start:stop] if code]


def _is_even(member: Field, history: History) -> bool:
    """Whether a member's codes differ within most records, and are equally long."""
    games = [codes for codes in _by_record(member, history) if len(codes) > 1]
    alike = (len(set(codes)) > 1 and len(set(map(len, codes))) == 1 for codes in games)
    return not games or is_most(alike, 0.5)


def _are_games(reading: Reading) -> bool:
    """Whether each record's turns could be those of one game of its own."""
    games = [game for game in reading.games if game]
    goes_on = is_most((any(map(reading.is_win, game[:-1])) for game in games), 0.4)
    is_example = len(games) > 2 and games.count(games[0]) == len(games)
    has_several = any(
        is_most(len(set(codes)) > 1 for codes in _by_record(member, reading.history))
        for member in reading.history.members
        if member is not reading.guess and words.secret_rank(member.name) > 2
    )
    # A line that gives the secret must not pass for a last, winning turn.
    sizes = zip(reading.history.sizes, reading.games, strict=True)
    if reading.history.is_text and is_most((size > len(game) for size, game in sizes), 0.5):
        return False
    return not goes_on and not is_example and not has_several


def _choose(rivals: list[Reading], is_named: bool) -> Reading | None:
    """Choose among readings of the same guesses, or return None if none is plausible."""
    if said := [each for each in rivals if each.scoring.by_words]:
        best = said[0]
        for other in said[1:]:
            pairs = zip(best.scoring.scores, other.scoring.scores, strict=True)
            if any(a != b for a, b in pairs if a and b):
                return replace(best, doubt="which of a turn's two scores to read, as they disagree")
        return best if is_named or max(best.fit, _swapped(best).fit) >= _PLAUSIBLE else None
    best = max(rivals, key=lambda each: (each.fit, each.scoring.is_usual))
    if best.fit < _PLAUSIBLE or (len(best.covered) < 3 and not is_named):
        return None
    for other in rivals:
        is_same = other.games == best.games and other.scoring.feedback == best.scoring.feedback
        if not (is_same or best.beats(other) or best.scoring.is_usual):
            return replace(best, doubt=_undecided(best, other))
    return best if best.fit >= _CONVINCING else replace(best, doubt=_undecided(best, None))


def _swapped(reading: Reading) -> Reading:
    """Return the reading under which a scorer has its two kinds of peg the wrong way round."""
    if reading.scoring.feedback != "pegs" or reading.fit >= _PLAUSIBLE:
        return reading
    scores = [each and each[::-1] for each in reading.scoring.scores]
    return replace(reading, scoring=replace(reading.scoring, scores=scores))


def describe(scoring: Scoring) -> str:
    """Say what a scoring takes each member or token to mean."""
    tokens = [f"{'/'.join(map(shown, each))} is {mark}" for mark, each in scoring.notation.items()]
    members = [
        f"{shown(member.name) if member.name else f'number {at}'} is {name}"
        for at, (name, member) in enumerate(
            sorted(scoring.members.items(), key=lambda each: each[1].expression), 1
        )
        if name != "feedback"
    ]
    return ", ".join(tokens or members) or _KINDS[scoring.feedback]


def _undecided(best: Reading, other: Reading | None) -> str:
    rival = f"; if {describe(other.scoring)}, {other.evidence}" if other else ""
    key = "rules.notation" if best.scoring.notation else "input.fields.history"
    key = "rules.feedback" if other and other.scoring.feedback != best.scoring.feedback else key
    return f"what the scores mean. If {describe(best.scoring)}, {best.evidence}{rival}. Set {key}"


def _secret(rivals: list[Reading], fields: Sequence[Field]) -> tuple[Field | None, str]:
    """Return the field that holds the secret, if any, and what is doubtful about that."""
    ranked = []
    for field in _possible_secrets(rivals[0], fields):
        best = max((replace(each, secret=field) for each in rivals), key=lambda each: each.fit)
        rank = words.secret_rank(field.name)
        pairs = zip(best.secrets, best.games, strict=True)
        is_last_guess = all(secret == game[-1][0] for secret, game in pairs if secret)
        if rank > 1 or (best.fit >= _PLAUSIBLE and (not is_last_guess or best.fit > 0.95)):
            ranked.append((max(rank, 1), best.fit, len(best.fits), rank, best))
    if not ranked:
        unread = (field for field in fields if _is_surely_the_secret(field, rivals[0]))
        advice = "Set input.fields.secret to an expression for it, or to none"
        return None, next((f"the code in {shown(f.expression)}. {advice}" for f in unread), "")
    _, fit, turns, rank, best = max(ranked, key=lambda each: each[:4])
    assert best.secret
    if rank < 1 and (fit < _CONVINCING or turns < 4):
        cause = f"whether {shown(best.secret.expression)} is the secret: {best.evidence}"
        return best.secret, f"{cause}. Set input.fields.secret to it, or to none"
    return best.secret, ""


def _is_surely_the_secret(field: Field, reading: Reading) -> bool:
    """Whether a field's name and values say that it is the secret, though it is no legal code."""
    symbols = {symbol for _, code in reading.covered for symbol in code}
    is_alike = is_most(code and len(code) > 2 and set(code) <= symbols for code in field.codes)
    if is_alike and words.secret_rank(field.name) > 1:
        return True
    texts = [str(value) for value in field.present if not isinstance(value, bool | float)]
    is_short = is_most(2 < len(text) < 100 for text in texts)
    return words.secret_rank(field.name) > 2 and is_short and len(set(texts)) > len(texts) / 10


def _possible_secrets(reading: Reading, fields: Sequence[Field]) -> Iterator[Field]:
    """Yield the fields whose values are mostly codes like the guesses."""
    symbols = {symbol for _, code in reading.covered for symbol in code}
    kinds = {(len(symbol) > 1, symbol.isdigit()) for symbol in symbols}
    for field in fields:
        if words.secret_rank(field.name) >= 0 and any(field.codes):
            alike = (
                code and len(code) == length and {(len(s) > 1, s.isdigit()) for s in code} <= kinds
                for value, code, length in zip(
                    field.values, field.codes, reading.lengths, strict=True
                )
                if length and value not in (None, "")
            )
            if is_most(alike, 0.5):
                yield field
