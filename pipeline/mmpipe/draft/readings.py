"""Read a place's turns: choose the guess, the score and the secret, by words and then by fit.

Under the right reading, secrets give the scores that are written. With no secret, most games
have some code that fits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import VerifyConfig
from mmpipe.draft import words
from mmpipe.draft.fields import HALF, MOST, SOME, Field, Symbols, commonest, is_most, split_by
from mmpipe.draft.histories import Chosen, History
from mmpipe.draft.sample import MOST_TURNS
from mmpipe.draft.scores import Guesses, Scoring
from mmpipe.game.history import plain_turn
from mmpipe.game.rulebook import RulesSpec
from mmpipe.game.rules import Rules, Score
from mmpipe.game.scoring import is_win, score
from mmpipe.parsing.values import counted, shown
from mmpipe.results.verify import verify_frame

_MOST_GUESSES, _MOST_SOLVED = 4, 100  # members that are tried, and games
_SOLVING = VerifySpec(verify=VerifyConfig(count="unique", examples=0, budget_seconds=0.05))

# Shares of the turns that fit.
_PLAUSIBLE = 0.55  # more than chance gives
_CONVINCING = MOST  # enough to stand in for a name
_NEARLY_PERFECT = 0.95  # more than a last guess gives, unless it won

_EVIDENCE = 3  # turns; fewer may fit by chance
_SHORTEST_SECRET, _LONGEST_SECRET = 3, 100  # characters of a value that may hide one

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
        turns = zip(self.guess.codes, self.scoring.scores, strict=True)
        games = split_by(turns, self.history.sizes)
        return [[(code, told) for code, told in game if code and told] for game in games]

    @property
    def turns(self) -> int:
        return sum(map(len, self.games))

    @cached_property
    def lengths(self) -> list[int | None]:
        """The length of each record's codes."""
        return [commonest(len(code) for code, _ in game) if game else None for game in self.games]

    @cached_property
    def covered(self) -> set[tuple[int, Symbols]]:
        """The different guesses of each record."""
        guesses = ((at, code) for at, game in enumerate(self.games) for code, _ in game)
        return {(at, code) for at, code in guesses if len(code) == self.lengths[at]}

    @cached_property
    def secrets(self) -> list[Symbols | None]:
        """Each record's secret, if it has one of the right length."""
        codes = self.secret.codes if self.secret else [None] * len(self.games)
        pairs = zip(codes, self.lengths, strict=True)
        return [code if code and len(code) == length else None for code, length in pairs]

    def is_win(self, turn: Turn) -> bool:
        code, told = turn
        return is_win(self._rules(len(code)), told)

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
        never_guessed = 1 if len(symbols) > 10 else 0  # a sample may not show every letter
        alphabet = tuple(map(str, range(len(symbols) + never_guessed)))
        records = []
        for game, length in zip(games, self.lengths, strict=False):
            rules = self._rules(length or 2, alphabet)
            numbered = ((bytes(map(symbols.index, code)), told) for code, told in game)
            turns = [plain_turn(rules, code, told) for code, told in numbered]
            records.append({"rules": rules.json, "history": turns})
        verdicts = verify_frame(records, _SOLVING)["verdict"].to_pylist()
        return [verdict in ("feasible", "unknown") for verdict in verdicts]

    @property
    def fit(self) -> float:
        return sum(self.fits.values()) / max(len(self.fits), 1)

    @property
    def merit(self) -> tuple[float, int]:
        """The different turns that fit, less all that do not. Of equals, the one with fewer."""
        misfits = sum(self.history.sizes) - self.fit * self.turns
        return round(self.fit * len(self.covered) - misfits, 6), -self.turns

    @property
    def evidence(self) -> str:
        fitting, whole = sum(self.fits.values()), len(self.fits)
        if self.secret is None:
            return f"some code fits {fitting:,} of {counted(whole, 'game')}"
        return f"the secrets give the scores of {fitting:,} of {counted(whole, 'turn')}"

    @property
    def argument(self) -> str:
        """What the scores are taken to mean, and how well that fits."""
        return f"if {self.scoring.describe()}, {self.evidence}"

    def beats(self, other: "Reading") -> bool:
        """Whether this reading fits so much better than another that it cannot be chance."""
        gains = sum(fits and not other.fits.get(key) for key, fits in self.fits.items())
        losses = sum(fits and not self.fits.get(key) for key, fits in other.fits.items())
        return gains >= _EVIDENCE * (losses + 1)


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
    if not 0 < sum(history.sizes) <= MOST_TURNS * len(history.sizes):
        return None
    found = []
    for guess in _guesses(history):
        rivals = _rivals(history, guess, given)
        if not rivals:
            continue
        secret, doubt = _secret(rivals, secrets())
        if needs_secret and not secret:
            continue
        is_named = guess.name in words.GUESS or _is_documented(history, guess)
        is_trusted = is_named and trusts_words and history.is_adjacent
        if best := _choose([replace(r, secret=secret, doubt=doubt) for r in rivals], is_trusted):
            found.append(best)
    return max(found, key=lambda each: (_guess_rank(each.guess), each.fit), default=None)


# The guess


def _guesses(history: History) -> list[Field]:
    """Return the members that may be the guess, the likeliest first."""
    able = [member for member in history.members if _may_be_the_guess(member, history)]
    return sorted(able, key=_guess_rank, reverse=True)[:_MOST_GUESSES]


def _guess_rank(member: Field) -> int:
    """Rank a name: `guess` is surer than `best_guess`, and that than `word`."""
    if member.name not in words.GUESS:
        return 0
    return 1 if " " in words.spaced(member.name) else 2


def _may_be_the_guess(member: Field, history: History) -> bool:
    """Whether a member holds codes that differ within most records, and are equally long."""
    if member.name in words.ID or words.secret_rank(member.name) == words.SURELY:
        return False
    pairs = zip(member.codes, member.values, strict=True)
    written = (code for code, value in pairs if value is not None)
    if not is_most(member.codes, SOME) or not is_most(written):
        return False
    games = [codes for codes in history.codes_by_record(member) if len(codes) > 1]
    are_guesses = (len(set(codes)) > 1 and len(set(map(len, codes))) == 1 for codes in games)
    return not games or is_most(are_guesses, HALF)


def _is_documented(history: History, guess: Field) -> bool:
    """Whether these are tuples under `history`, whose order the manual fixes."""
    return history.place.expression.lower() == "history" and not guess.name


# The score


def _rivals(history: History, guess: Field, given: RulesSpec | None) -> list[Reading]:
    """Return a reading for each of the most detailed ways to score these guesses."""
    others = [member for member in history.members if not _repeats(member, guess)]
    scorings = Guesses(guess.codes, given).scorings(others)
    detail = max((each.detail for each in scorings), default=0)
    rivals = []
    for scoring in (each for each in scorings if each.detail == detail):
        is_plain_pair = scoring.is_usual and not scoring.notation
        by_words = scoring.by_words or (is_plain_pair and _is_documented(history, guess))
        rivals.append(Reading(history, guess, replace(scoring, by_words=by_words)))
    return list(filter(_are_games, rivals))


def _repeats(member: Field, guess: Field) -> bool:
    """Whether a member is a copy of the guess, or a part of it."""
    whole = member.whole
    return member.codes == guess.codes or (whole is not None and guess in (whole, whole.whole))


def _are_games(reading: Reading) -> bool:
    """Whether each record's turns could be those of one game of its own."""
    history, games = reading.history, list(filter(None, reading.games))
    if is_most((any(map(reading.is_win, game[:-1])) for game in games), HALF):
        return False  # play goes on after a win
    if len(games) >= _EVIDENCE and games.count(games[0]) == len(games):
        return False  # it is an example
    for member in history.members:
        is_secret = words.secret_rank(member.name) == words.SURELY
        if is_secret and is_most(len(set(each)) > 1 for each in history.codes_by_record(member)):
            return False  # each item has a secret of its own
    # A line that gives the secret must not pass for a last, winning turn.
    has_unread = (size > len(game) for size, game in zip(history.sizes, reading.games, strict=True))
    return not (history.is_text and is_most(has_unread, HALF))


def _choose(rivals: list[Reading], is_trusted: bool) -> Reading | None:
    """Choose among readings of the same guesses, or return None if none is plausible."""
    if by_words := [each for each in rivals if each.scoring.by_words]:
        return _choose_by_words(by_words, is_trusted)
    best = max(rivals, key=lambda each: (each.fit, each.scoring.is_usual))
    if best.fit < _PLAUSIBLE or (len(best.covered) < _EVIDENCE and not is_trusted):
        return None
    for other in rivals:
        is_same = other.games == best.games and other.scoring.feedback == best.scoring.feedback
        if not (is_same or best.beats(other) or best.scoring.is_usual):
            return _undecided(best, other)
    return best if best.fit >= _CONVINCING else _undecided(best)


def _choose_by_words(rivals: list[Reading], is_trusted: bool) -> Reading | None:
    best, *others = rivals
    for other in others:
        pairs = zip(best.scoring.scores, other.scoring.scores, strict=True)
        if any(one != another for one, another in pairs if one and another):
            return replace(best, doubt="which of a turn's two scores to read, as they disagree")
    return best if is_trusted or best.fit >= _PLAUSIBLE or _fits_if_swapped(best) else None


def _fits_if_swapped(reading: Reading) -> bool:
    """Whether these are the turns of a scorer that has its two kinds of peg the wrong way round."""
    if reading.scoring.feedback != "pegs":
        return False
    scores = [each and each[::-1] for each in reading.scoring.scores]
    return replace(reading, scoring=replace(reading.scoring, scores=scores)).fit >= _PLAUSIBLE


def _undecided(best: Reading, other: Reading | None = None) -> Reading:
    """Return a reading with the doubt that its scores may mean something else."""
    arguments = f"{best.argument}; {other.argument}" if other else best.argument
    if other and other.scoring.feedback != best.scoring.feedback:
        key = "rules.feedback"
    else:
        key = "rules.notation" if best.scoring.notation else "input.fields.history"
    return replace(best, doubt=f"what the scores mean: {arguments}. Set {key}")


# The secret


def _secret(rivals: list[Reading], fields: Sequence[Field]) -> tuple[Field | None, str]:
    """Return the field that holds the secret, if any, and what is doubtful about that."""
    found = {}
    for field in fields:
        if _is_like_the_guesses(field, rivals[0]):
            best = max((replace(each, secret=field) for each in rivals), key=lambda each: each.fit)
            if words.names_the_secret(field.name) or _fits_as_a_secret(best):
                found[field] = best
    if not found:
        unread = next(filter(_seems_to_be_the_secret, fields), None)
        advice = "Set input.fields.secret to an expression for it, or to none"
        return None, f"a secret that fits in {shown(unread.expression)}. {advice}" if unread else ""

    def merit(field: Field) -> tuple[float, ...]:
        rank = words.secret_rank(field.name)  # a weak name only breaks a tie
        return max(rank, words.PERHAPS), found[field].fit, len(found[field].fits), rank

    secret = max(found, key=merit)
    best = found[secret]
    is_proved = best.fit >= _CONVINCING and len(best.fits) > _EVIDENCE
    if is_proved or words.secret_rank(secret.name) >= words.PERHAPS:
        return secret, ""
    question = f"whether {shown(secret.expression)} is the secret: {best.evidence}"
    return secret, f"{question}. Set input.fields.secret to it, or to none"


def _is_like_the_guesses(field: Field, reading: Reading) -> bool:
    """Whether a field's values are codes as long as the guesses, of the same kinds of symbol."""
    if words.secret_rank(field.name) == words.OTHER_THING or not any(field.codes):
        return False
    kinds = {_kind(symbol) for _, code in reading.covered for symbol in code}
    are_alike = (
        code and len(code) == length and set(map(_kind, code)) <= kinds
        for value, code, length in zip(field.values, field.codes, reading.lengths, strict=True)
        if length and value not in (None, "")
    )
    return is_most(are_alike, HALF)


def _kind(symbol: str) -> tuple[bool, bool]:
    return len(symbol) > 1, symbol.isdigit()


def _fits_as_a_secret(reading: Reading) -> bool:
    """Whether a field fits too well for chance, or for a copy of each game's last guess."""
    pairs = zip(reading.secrets, reading.games, strict=True)
    is_last_guess = all(secret == game[-1][0] for secret, game in pairs if secret)
    return reading.fit > _NEARLY_PERFECT if is_last_guess else reading.fit >= _PLAUSIBLE


def _seems_to_be_the_secret(field: Field) -> bool:
    """Whether a field's name and form say that it is the secret, though it is illegal or misfits.

    To leave it unread would call the data sound when its secrets may all be wrong.
    """
    rank = words.secret_rank(field.name)
    if rank < words.PERHAPS or (rank == words.PERHAPS and field.name in words.GAME):
        return False
    texts = [str(value) for value in field.present if not isinstance(value, bool | float)]
    if len(set(texts)) <= SOME * len(texts):  # it is a category
        return False
    if rank == words.SURELY:
        return is_most(_SHORTEST_SECRET <= len(text) < _LONGEST_SECRET for text in texts)
    pairs = zip(field.codes, field.values, strict=True)
    return is_most(code and len(code) >= _SHORTEST_SECRET for code, value in pairs if value)
