"""Find which members of a turn hold its score, and what their numbers and tokens mean."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, pairwise, permutations
from typing import Any

from mmpipe.draft import words
from mmpipe.draft.fields import Field, Symbols, commonest, is_most, selection
from mmpipe.game.history import read_score
from mmpipe.game.notation import fold
from mmpipe.game.rulebook import PRESETS, RulesSpec
from mmpipe.game.rules import MAX_SYMBOLS, Feedback, Notation, Rules, Score, characters
from mmpipe.game.scoring import in_range
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.values import to_count

#: How much each kind of feedback tells. A reading that tells less would pass over some faults.
DETAIL: dict[Feedback, int] = {"positional": 3, "pegs": 2, "exact": 1, "common": 1}

_FIRST_TURNS, _MOST_COUNTS = 12, 5
_SEPARATORS = re.compile(r"""[\s,;:=/|()\[\]{}<>'"]+""")
_FILLERS = re.compile(r"\(s\)|\b(?:pegs?|and)\b")


@dataclass(frozen=True, eq=False)
class Scoring:
    """One way to read the scores of some turns."""

    feedback: Feedback
    members: dict[str, Field]  # by the field of a turn that each becomes
    by_words: bool  # names or tokens say that this is what it means
    notation: dict[str, list[str]] = field(default_factory=dict)
    is_usual: bool = False  # it is the customary meaning of bare numbers
    scores: list[Score | None] = field(default_factory=list)  # None where it cannot be read


@dataclass(frozen=True)
class Guesses:
    """The guesses of some turns, beside which their scores are read."""

    codes: list[Symbols | None]
    given: RulesSpec | None = None  # the user's rules

    @cached_property
    def _preset(self) -> Rules | None:
        return PRESETS.get(self.given.preset or "") if self.given else None

    @cached_property
    def _notation(self) -> Notation:
        if self.given and self.given.notation and any(dict(self.given.notation).values()):
            return Notation(**dict(self.given.notation))
        return self._preset.notation if self._preset else Notation()

    @cached_property
    def alphabet(self) -> Symbols:
        return tuple(sorted({symbol for code in self.codes for symbol in code or ()}))

    def scorings(self, members: Sequence[Field]) -> list[Scoring]:
        """Return each way in which these members can be read as a score, in most turns."""
        if not 1 < len(self.alphabet) <= MAX_SYMBOLS:
            return []
        counts = [member for member in members if self._may_count(member)]
        counts = sorted(counts, key=lambda each: not words.count_meanings(each.name))[:_MOST_COUNTS]
        found = [*_of_counts(counts), *_of_positions(members)]
        for member in members:
            if member.holds(str | list | tuple) and member not in counts:
                found += self._of_text(member)
        said = (self.given and self.given.feedback) or (self._preset and self._preset.feedback)
        kinds = [said] if said else DETAIL
        read = [each for one in found if one.feedback in kinds and (each := self._read(one))]
        wholes = [each.members.get("feedback", each) for each in read if each.by_words]
        return [each for each in read if all(m.whole not in wholes for m in each.members.values())]

    def _may_count(self, member: Field) -> bool:
        pairs = [(to_count(v), c) for v, c in zip(member.values, self.codes, strict=True) if c]
        counts = [number for number, _ in pairs if number is not None]
        if not is_most(n is not None and 0 <= n <= len(code) for n, code in pairs[:200]):
            return len(counts) > 0 and len(words.count_meanings(member.name) or ()) == 1
        meanings = words.count_meanings(member.name)
        return bool(meanings) if meanings is not None else len(set(counts)) > 1 or len(pairs) < 9

    def _of_text(self, member: Field) -> Iterator[Scoring]:
        """Yield the readings of a member that is a whole score."""
        pairs = [(v, c) for v, c in zip(member.values, self.codes, strict=True) if c and v][:300]
        told = [Scoring(kind, {"feedback": member}, True) for kind in ("positional", "pegs")]
        is_bare = is_most(_is_bare(value) for value, _ in pairs)
        told = told if self._notation.tokens and not is_bare else []
        if readable := [each for each in told if self._read(each, 0.9)]:
            yield from readable
            return
        marks = [_marks(value, code) for value, code in pairs]
        if is_most(marks, 0.6) and len(tokens := _vocabulary([m for m in marks if m])) <= 3:
            if not _are_sorted([each for each in marks if each]):
                yield from self._of_marks(member, tokens)
            if len(tokens) == 3 and not _are_sorted([each for each in marks if each]):
                return
        if is_bare:
            yield Scoring("pegs", {"feedback": member}, False, is_usual=True)
            return
        plain = [Scoring(kind, {"feedback": member}, kind != "common") for kind in DETAIL]
        if readable := [each for each in plain if self._read(each, 0.9)]:
            is_open = {"exact", "common"} <= {each.feedback for each in readable}
            yield from (replace(each, by_words=not is_open) for each in readable)
        elif notations := list(_of_pegs(member, [value for value, _ in pairs])):
            yield from notations
        else:
            yield from plain

    def _of_marks(self, member: Field, tokens: list[str]) -> Iterator[Scoring]:
        meanings = {token: words.mark_meaning(token) for token in tokens}
        if len(tokens) < 3 and not set(tokens) <= set(map(fold, PRESETS["wordle"].notation.tokens)):
            return
        notations = list(_notations(meanings, ()))
        for notation in notations:
            is_usual = [*notation.values()] in ([["2"], ["1"], ["0"]], [["c"], ["p"], ["a"]])
            is_said = len(notations) == 1
            yield Scoring("positional", {"feedback": member}, is_said, notation, is_usual)

    def _read(self, scoring: Scoring, share: float = 0.6) -> Scoring | None:
        """Return a scoring with the scores that the record model reads, if it reads most."""
        notation = Notation(**{kind: tuple(each) for kind, each in scoring.notation.items()})
        notation = notation if scoring.notation else self._notation
        numbers = {symbol: number for number, symbol in enumerate(self.alphabet)}
        rules = Rules(1, self.alphabet, feedback=scoring.feedback, notation=notation)
        games = {n: replace(rules, length=n) for n in {len(code) for code in self.codes if code}}
        known: dict[object, Score | None] = {}
        scores: list[Score | None] = []
        for at, code in enumerate(self.codes):
            if at == _FIRST_TURNS and sum(map(bool, scores)) < 3:
                return None
            turn = {name: member.values[at] for name, member in scoring.members.items()}
            key = repr(turn), code if scoring.feedback == "positional" else len(code or ())
            if code and key not in known:
                known[key] = _score(turn, bytes(map(numbers.__getitem__, code)), games[len(code)])
            scores.append(known.get(key))
        read = [each for each in scores if each]
        is_half = (
            len(read) > 9
            and scoring.feedback == "pegs"
            and not all(map(any, zip(*read, strict=True)))
        )
        if "feedback" in scoring.members and is_half:
            return None  # the text tells of one kind of peg
        is_read = is_most((s for s, code in zip(scores, self.codes, strict=True) if code), share)
        return replace(scoring, scores=scores) if is_read else None


def _score(turn: dict[str, Any], guess: bytes, rules: Rules) -> Score | None:
    try:
        score = read_score(turn, guess, rules)
    except Invalid:
        return None
    return score if in_range(rules, score) else None


def _of_counts(counts: list[Field]) -> Iterator[Scoring]:
    """Yield each meaning of one count or two that their names allow."""
    named = {each: words.count_meanings(each.name) for each in counts}
    allowed = {each: meanings or words.COUNTS for each, meanings in named.items()}
    for exact, other in permutations(counts, 2):
        for name in sorted(allowed[other] - {"exact"}) if "exact" in allowed[exact] else ():
            is_said = bool(named[exact]) and len(allowed[other]) == 1
            is_usual = name == "misplaced" and _are_neighbours(exact, other)
            yield Scoring("pegs", {"exact": exact, name: other}, is_said, is_usual=is_usual)
    for each in counts if len(counts) == 1 else ():
        for kind in (kind for kind in DETAIL if kind in allowed[each]):
            yield Scoring(kind, {kind: each}, len(allowed[each]) == 1)


def _are_neighbours(first: Field, second: Field) -> bool:
    """Whether two counts have no names, and come in this order in one list."""
    is_bare = not first.name and not second.name and first.whole is second.whole
    return is_bare and first.expression < second.expression


def _of_positions(members: Sequence[Field]) -> Iterator[Scoring]:
    """Yield the reading in which three members list the positions that have each mark."""
    lists = [
        member
        for member in members
        if is_most(isinstance(v, list) and all(type(at) is int for at in v) for v in member.present)
        and len(set(map(len, member.present))) > 1
    ]
    if len(lists) != 3:
        return
    meanings = {str(at): words.mark_meaning(member.name) for at, member in enumerate(lists)}
    notations = list(_notations(meanings, ()))
    for notation in notations:
        ordered = (lists[int(at)] for (at,) in notation.values())
        parts = dict(zip(("green", "yellow", "gray"), ordered, strict=True))
        rows = zip(*(part.values for part in parts.values()), strict=True)
        values = [dict(zip(parts, row, strict=True)) for row in rows]
        member = Field(selection({k: each.expression for k, each in parts.items()}), "", values)
        colours = {mark: [colour] for mark, colour in zip(words.MARKS, parts, strict=True)}
        yield Scoring("positional", {"feedback": member}, len(notations) == 1, colours)


def _words(value: Any) -> list[str]:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return [word for word in _SEPARATORS.split(fold(text[:1000])) if word]


def _is_bare(value: Any) -> bool:
    return all(map(str.isdigit, found := _words(value))) and len(found) == 2


def _marks(value: Any, code: Symbols) -> list[str] | None:
    """Return a token for each symbol of a guess, if the value has that form."""
    if isinstance(value, list | tuple) and len(value) == len(code):
        return [fold(str(item)) for item in value]
    found = _words(value)
    if tuple(found[::2]) == code:  # each follows its symbol
        found = found[1::2]
    found = characters(found[0]) if len(found) == 1 else found
    return found if len(found) == len(code) else None


def _vocabulary(turns: Sequence[Sequence[str]]) -> list[str]:
    """Return the tokens that are too common to be typos."""
    counts = Counter(token for turn in turns for token in set(turn))
    return [token for token, count in counts.most_common() if count > len(turns) / 50]


def _are_sorted(turns: list[list[str]]) -> bool:
    """Whether tokens always come in one order, as pegs do and marks do not."""
    orders = [[token for token, _ in groupby(turn)] for turn in turns]
    pairs = Counter((a, b) for order in orders for a, b in pairwise(order))
    against = sum(min(count, pairs[b, a]) for (a, b), count in pairs.items()) / 2
    return pairs.total() > 3 and against <= pairs.total() / 50


def _notations(
    meanings: dict[str, str | None], needed: Sequence[str]
) -> Iterator[dict[str, list[str]]]:
    """Yield each notation that keeps the known meanings, and gives the other tokens one each."""
    unknown = [token for token, meaning in meanings.items() if meaning is None]
    free = [mark for mark in words.MARKS if mark not in meanings.values()]
    for chosen in permutations(free, len(unknown)):
        each = meanings | dict(zip(unknown, chosen, strict=True))
        notation = {mark: [t for t in each if each[t] == mark] for mark in words.MARKS}
        if all(notation[mark] for mark in needed):
            yield {mark: tokens for mark, tokens in notation.items() if tokens}


def _of_pegs(member: Field, values: list[Any]) -> Iterator[Scoring]:
    """Yield the notations for pegs that are counted, as in `1A2B`, or repeated, as in `oxx`."""
    texts = [_FILLERS.sub("", " ".join(_words(re.sub(r"\(s\)", "", str(v))))) for v in values]
    if is_most((re.search("[0-9]", text) for text in texts), 0.5):
        pieces = ([piece.strip() for piece in re.split("[0-9]+", text)] for text in texts)
        turns = [[re.sub(r"(?<=\w{3})s$", "", p) for p in each if p] for each in pieces]
    else:
        turns = [text.split() for text in texts]
        letters = [characters("".join(turn)) for turn in turns]
        turns = min(turns, letters, key=lambda each: len({t for turn in each for t in turn}))
        if len(turns) > 9 and set.intersection(*map(set, turns)):
            return  # what every score has is no peg
    tokens = _vocabulary(turns)
    alone = {token for token in tokens if all(turn == [token] for turn in turns if token in turn)}
    meanings = {token: words.peg_meaning(token, tokens) for token in tokens}
    if len(tokens) > 2:  # a word that always stands alone is no peg, though it may say so
        meanings = {t: m for t, m in meanings.items() if t not in alone or m == "absent"}
    if not 0 < len(meanings) <= 4 or max(map(len, meanings)) > 40:
        return
    if len(meanings) > 1 and not is_most(member.values, 1):  # a blank cell is no pegs
        values = [value or "" for value in member.values]
        blank = not any("0" in text for text in texts) and "absent" not in meanings.values()
        is_cell = blank and None in member.values and commonest(map(type, values)) is str
        member = Field(f"{member.expression} || ''", member.name, values) if is_cell else member
    notations = list(_notations(meanings, words.MARKS[:2]))
    for notation in notations:
        is_usual = [*notation.values()][:2] == [["o"], ["x"]]
        yield Scoring("pegs", {"feedback": member}, len(notations) == 1, notation, is_usual)
