"""Find which members of a turn hold its score, and what their numbers and tokens mean."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, pairwise, permutations
from typing import Any

from mmpipe.draft import words
from mmpipe.draft.fields import HALF, NEARLY_ALL, Field, Symbols, is_most, selection
from mmpipe.game.history import read_score
from mmpipe.game.notation import fold
from mmpipe.game.rulebook import PRESETS, RulesSpec
from mmpipe.game.rules import MAX_SYMBOLS, Feedback, Notation, Rules, Score, characters
from mmpipe.game.scoring import in_range
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.values import shown, to_count

#: How much each kind of feedback tells. A reading that tells less would pass over some faults.
DETAIL: dict[Feedback, int] = {"positional": 3, "pegs": 2, "exact": 1, "common": 1}

_KINDS = {
    "positional": "a score marks each position",
    "pegs": "a score is exact and then misplaced",
    "exact": "a score counts exact matches",
    "common": "a score counts the symbols in common",
}
_USUAL_MARKS = ([["2"], ["1"], ["0"]], [["c"], ["p"], ["a"]])
_USUAL_PEGS = [["o"], ["x"]]

READABLE = 0.6  # of turns; the last of a short game often has no score
_TYPOS = 0.02  # a token or an order that so few turns have is a typo
_MANY_TURNS = 10  # what holds for so many is no accident
_STUDIED_TURNS, _STUDIED_TEXT = 300, 1000  # from which tokens are learnt, and characters of each
_FIRST_TURNS, _FEWEST_READ = 12, 3  # a scoring that reads fewer of the first turns is given up
_MOST_COUNTS, _MOST_PEGS, _LONGEST_PEG = 5, 4, 40  # members, tokens, characters
_SEPARATORS = re.compile(r"""[\s,;:=/|()\[\]{}<>'"]+""")
_FILLERS = re.compile(r"\b(?:pegs?|and)\b")

#: The tokens for each of `words.MARKS`.
Tokens = dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class Scoring:
    """One way to read the scores of some turns."""

    feedback: Feedback
    members: dict[str, Field]  # by the field of a turn that each becomes
    by_words: bool  # names or tokens say that this is what it means
    notation: Tokens = field(default_factory=dict)
    is_usual: bool = False  # it is the customary meaning of bare numbers
    scores: list[Score | None] = field(default_factory=list)  # None where it cannot be read

    @property
    def detail(self) -> int:
        return DETAIL[self.feedback]

    def describe(self) -> str:
        """Say what each member or token is taken to mean."""
        if self.notation:
            pairs = self.notation.items()
            return ", ".join(f"{'/'.join(map(shown, tokens))} is {mark}" for mark, tokens in pairs)
        if "feedback" in self.members:
            return _KINDS[self.feedback]
        phrases = []
        in_order = sorted(member.expression for member in self.members.values())
        for meaning, member in self.members.items():
            name, at = member.name, in_order.index(member.expression) + 1
            phrases.append(f"{shown(name)} is {meaning}" if name else f"number {at} is {meaning}")
        return " and ".join(phrases)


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
    def _kinds(self) -> list[Feedback]:
        """The kinds of feedback that the user's rules allow."""
        if self.given and self.given.feedback:
            return [self.given.feedback]
        return [self._preset.feedback] if self._preset else list(DETAIL)

    @cached_property
    def _alphabet(self) -> Symbols:
        return tuple(sorted({symbol for code in self.codes for symbol in code or ()}))

    def scorings(self, members: Sequence[Field]) -> list[Scoring]:
        """Return each way in which these members can be read as a score, in most turns."""
        if not 1 < len(self._alphabet) <= MAX_SYMBOLS:
            return []
        counts = list(filter(self._may_count, members))
        counts = sorted(counts, key=lambda each: not words.count_meanings(each.name))[:_MOST_COUNTS]
        found = [each for each in _of_counts(counts) if _heeds_names(each, members)]
        found += _of_positions(members)
        for member in members:
            if member.holds(str | list | tuple) and member not in counts:
                found += self._of_text(member)
        read = self._readable([each for each in found if each.feedback in self._kinds], READABLE)
        # The parts of a score that is understood whole are no scores of their own.
        wholes = {each.members.get("feedback") for each in read if each.by_words} - {None}
        return [one for one in read if wholes.isdisjoint(m.whole for m in one.members.values())]

    def _beside_guesses(self, member: Field) -> list[tuple[Any, Symbols]]:
        pairs = zip(member.values, self.codes, strict=True)
        return [(value, code) for value, code in pairs if code][:_STUDIED_TURNS]

    def _may_count(self, member: Field) -> bool:
        """Whether a member is named as a count, or is a small number that varies."""
        turns = [(to_count(value), code) for value, code in self._beside_guesses(member)]
        counts = {count for count, _ in turns if count is not None}
        meanings = words.count_meanings(member.name)
        if meanings and len(meanings) == 1:
            return bool(counts)
        if not is_most(count is not None and 0 <= count <= len(code) for count, code in turns):
            return False
        return len(counts) > 1 if meanings is None else bool(meanings)

    def _of_text(self, member: Field) -> list[Scoring]:
        """Return the readings of a member that is a whole score."""
        turns = [(value, code) for value, code in self._beside_guesses(member) if value]
        whole = {"feedback": member}
        is_bare = is_most(_is_two_numbers(value) for value, _ in turns)
        if self._notation.tokens and not is_bare:
            as_told = [Scoring("positional", whole, True), Scoring("pegs", whole, True)]
            if readable := self._readable(as_told, NEARLY_ALL):
                return readable
        tokens = _mark_tokens(turns)
        found = list(_of_marks(member, tokens))
        if len(tokens) == len(words.MARKS):
            return found
        if is_bare:
            return [*found, Scoring("pegs", whole, False, is_usual=True)]
        plain = [Scoring(kind, whole, kind != "common") for kind in DETAIL]
        if readable := self._readable(plain, NEARLY_ALL):
            is_one_number = {"exact", "common"} <= {each.feedback for each in readable}
            return found + [replace(each, by_words=not is_one_number) for each in readable]
        return found + (list(_of_pegs(member, [value for value, _ in turns])) or plain)

    def _readable(self, scorings: list[Scoring], share: float) -> list[Scoring]:
        """Return the scorings that read this share of the turns, each with its scores."""
        readable = []
        for scoring in scorings:
            scores = self._scores(scoring)
            were_read = (score for score, code in zip(scores, self.codes, strict=False) if code)
            if is_most(were_read, share) and not _misses_a_peg(scoring, scores):
                readable.append(replace(scoring, scores=scores))
        return readable

    def _scores(self, scoring: Scoring) -> list[Score | None]:
        """Return each turn's score as the record model reads it, or none if it starts badly."""
        tokens = {mark: tuple(each) for mark, each in scoring.notation.items()}
        notation = Notation(**tokens) if tokens else self._notation
        rules = {
            length: Rules(length, self._alphabet, feedback=scoring.feedback, notation=notation)
            for length in {len(code) for code in self.codes if code}
        }
        known: dict[object, Score | None] = {}
        scores: list[Score | None] = []
        for at, code in enumerate(self.codes):
            if at == _FIRST_TURNS and sum(map(bool, scores)) < _FEWEST_READ:
                return []
            turn = {name: member.values[at] for name, member in scoring.members.items()}
            key = repr(turn), code if scoring.feedback == "positional" else len(code or ())
            if code and key not in known:
                known[key] = _score(turn, bytes(map(self._alphabet.index, code)), rules[len(code)])
            scores.append(known.get(key))
        return scores


def _score(turn: dict[str, Any], guess: bytes, rules: Rules) -> Score | None:
    try:
        score = read_score(turn, guess, rules)
    except Invalid:
        return None
    return score if in_range(rules, score) else None


def _misses_a_peg(scoring: Scoring, scores: list[Score | None]) -> bool:
    """Whether a text is read as two kinds of peg, though one of them never occurs."""
    read = list(filter(None, scores))
    if scoring.feedback != "pegs" or "feedback" not in scoring.members or len(read) < _MANY_TURNS:
        return False
    return not all(any(counts) for counts in zip(*read, strict=True))


# Counts


def _of_counts(counts: list[Field]) -> Iterator[Scoring]:
    """Yield each meaning of one count or two that their names allow."""
    named = {each: words.count_meanings(each.name) for each in counts}
    allowed = {each: meanings or words.COUNTS for each, meanings in named.items()}
    if len(counts) == 1:
        (only,) = counts
        for kind in DETAIL:
            if kind in allowed[only]:
                yield Scoring(kind, {kind: only}, len(allowed[only]) == 1)
    for exact, other in permutations(counts, 2):
        if "exact" not in allowed[exact]:
            continue
        for meaning in sorted(allowed[other] - {"exact"}):
            by_words = bool(named[exact]) and len(allowed[other]) == 1
            is_usual = meaning == "misplaced" and _are_a_bare_pair(exact, other)
            yield Scoring("pegs", {"exact": exact, meaning: other}, by_words, is_usual=is_usual)


def _are_a_bare_pair(first: Field, second: Field) -> bool:
    """Whether two counts have no names, and come in this order in one list."""
    is_bare = not first.name and not second.name and first.whole is second.whole
    return is_bare and first.expression < second.expression


def _heeds_names(scoring: Scoring, members: Sequence[Field]) -> bool:
    """Whether a scoring reads each kind of count that a member is named for, however faulty."""
    used = {words.count_meanings(member.name) for member in scoring.members.values()}
    for member in members:
        meanings = words.count_meanings(member.name)
        may_be_a_count = member.holds(str | int) and not member.holds(bool)
        if may_be_a_count and meanings in (words.EXACT, words.MISPLACED) and meanings not in used:
            return False
    return True


# A mark for each position


def _of_positions(members: Sequence[Field]) -> Iterator[Scoring]:
    """Yield the reading in which three members list the positions that have each mark."""
    lists = {member.expression: member for member in members if _lists_positions(member)}
    if len(lists) != len(words.MARKS):
        return
    colours = dict(zip(words.MARKS, ("green", "yellow", "gray"), strict=True))
    choices = _notations({key: words.mark_meaning(each.name) for key, each in lists.items()})
    for choice in choices:
        if any(len(keys) > 1 for keys in choice.values()):
            continue
        parts = {colours[mark]: lists[key] for mark, (key,) in choice.items()}
        rows = zip(*(part.values for part in parts.values()), strict=True)
        expression = selection({colour: part.expression for colour, part in parts.items()})
        member = Field(expression, "", [dict(zip(parts, row, strict=True)) for row in rows])
        notation = {mark: [colour] for mark, colour in colours.items()}
        yield Scoring("positional", {"feedback": member}, len(choices) == 1, notation)


def _lists_positions(member: Field) -> bool:
    if not member.holds(list) or not all(type(item) is int for item in member.items):
        return False
    return len({len(value) for value in member.present if isinstance(value, list)}) > 1


def _of_marks(member: Field, tokens: list[str]) -> Iterator[Scoring]:
    """Yield the meanings of three tokens, or of fewer if Wordle has them."""
    are_wordles = tokens and set(tokens) <= set(map(fold, PRESETS["wordle"].notation.tokens))
    if len(tokens) == len(words.MARKS) or are_wordles:
        notations = _notations({token: words.mark_meaning(token) for token in tokens})
        for notation in notations:
            is_usual = list(notation.values()) in _USUAL_MARKS
            yield Scoring(
                "positional", {"feedback": member}, len(notations) == 1, notation, is_usual
            )


def _mark_tokens(turns: list[tuple[Any, Symbols]]) -> list[str]:
    """Return the tokens of scores that have one for each position, and are not sorted pegs."""
    marks = [_marks(value, code) for value, code in turns]
    found = list(filter(None, marks))
    if not is_most(marks, READABLE) or _are_sorted(found):
        return []
    tokens = _vocabulary(found)
    return tokens if len(tokens) <= len(words.MARKS) else []


def _marks(value: Any, code: Symbols) -> list[str] | None:
    """Return a token for each symbol of a guess, if the value has that form."""
    if isinstance(value, list | tuple) and len(value) == len(code):
        return [fold(str(item)) for item in value]
    found = _words(value)
    if tuple(found[::2]) == code:  # each follows its symbol
        found = found[1::2]
    found = characters(found[0]) if len(found) == 1 else found
    return found if len(found) == len(code) else None


def _are_sorted(turns: list[list[str]]) -> bool:
    """Whether tokens always come in one order, as pegs do and marks do not."""
    orders = [[token for token, _ in groupby(turn)] for turn in turns]
    pairs = Counter(pair for order in orders for pair in pairwise(order))
    against = sum(min(count, pairs[b, a]) for (a, b), count in pairs.items()) / 2
    return pairs.total() > len(words.MARKS) and against <= _TYPOS * pairs.total()


# Pegs


def _of_pegs(member: Field, values: list[Any]) -> Iterator[Scoring]:
    """Yield the notations for pegs that are counted, as in `1A2B`, or repeated, as in `oxx`."""
    texts = [_FILLERS.sub("", " ".join(_words(str(each).replace("(s)", "")))) for each in values]
    are_counted = is_most((re.search("[0-9]", text) for text in texts), HALF)
    meanings = _peg_meanings(list(map(_counted, texts)) if are_counted else _repeated(texts))
    if not 0 < len(meanings) <= _MOST_PEGS or max(map(len, meanings)) > _LONGEST_PEG:
        return
    can_say_none = any("0" in text for text in texts) or "absent" in meanings.values()
    if len(meanings) > 1 and not can_say_none and None in member.values and member.holds(str):
        # A blank cell is then a score of no pegs.
        member = Field(f"{member.expression} || ''", member.name, list(member.texts), member.whole)
    notations = [each for each in _notations(meanings) if {"exact", "misplaced"} <= each.keys()]
    for notation in notations:
        is_usual = [notation["exact"], notation["misplaced"]] == _USUAL_PEGS
        yield Scoring("pegs", {"feedback": member}, len(notations) == 1, notation, is_usual)


def _counted(text: str) -> list[str]:
    """Return what stands between the numbers of a score, in the singular."""
    pieces = (piece.strip() for piece in re.split("[0-9]+", text))
    return [re.sub(r"(?<=\w{3})s$", "", piece) for piece in pieces if piece]


def _repeated(texts: list[str]) -> list[list[str]]:
    """Return the pegs of each score: its words or its characters, whichever are of fewer kinds."""
    as_words = [text.split() for text in texts]
    as_characters = [characters("".join(turn)) for turn in as_words]
    turns = min(as_words, as_characters, key=lambda each: len(set[str]().union(*each)))
    is_in_every_score = len(turns) >= _MANY_TURNS and set.intersection(*map(set, turns))
    return [] if is_in_every_score else turns  # which no peg is


def _peg_meanings(turns: list[list[str]]) -> dict[str, str | None]:
    """Return each token that may be a peg, with its kind if its words say."""
    tokens, meanings = _vocabulary(turns), {}
    for token in tokens:
        meaning = words.peg_meaning(token, tokens)
        stands_alone = all(turn == [token] for turn in turns if token in turn)
        if meaning == "absent" or len(tokens) <= 2 or not stands_alone:  # as a remark does
            meanings[token] = meaning
    return meanings


# Tokens


def _words(value: Any) -> list[str]:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return [word for word in _SEPARATORS.split(fold(text[:_STUDIED_TEXT])) if word]


def _is_two_numbers(value: Any) -> bool:
    found = _words(value)
    return len(found) == 2 and all(map(str.isdigit, found))


def _vocabulary(turns: Sequence[Sequence[str]]) -> list[str]:
    """Return the tokens that are too common to be typos."""
    counts = Counter(token for turn in turns for token in dict.fromkeys(turn))
    return [token for token, count in counts.most_common() if count > _TYPOS * len(turns)]


def _notations(meanings: dict[str, str | None]) -> list[Tokens]:
    """Return each notation that keeps the known meanings, and gives the other tokens one each."""
    unknown = [token for token, meaning in meanings.items() if meaning is None]
    free = [mark for mark in words.MARKS if mark not in meanings.values()]
    notations = []
    for chosen in permutations(free, len(unknown)):
        each = meanings | dict(zip(unknown, chosen, strict=True))
        used = [mark for mark in words.MARKS if mark in each.values()]
        notations.append({mark: [token for token in each if each[token] == mark] for mark in used})
    return notations
