"""Learn the pattern of turns in a text from the shape of its lines.

A pattern is a lead, a code, a gap and a score. Leads and codes come from counting what recurs.
The score is the rest of the line, the next line or the next message, less what never varies.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product, takewhile
from typing import NamedTuple

import regex

from mmpipe.draft import words
from mmpipe.draft.fields import (
    NEARLY_ALL,
    SOME,
    Field,
    Symbols,
    commonest,
    escaped,
    is_most,
    spread,
    symbols_of,
    verbatim,
)
from mmpipe.draft.histories import Chosen, History
from mmpipe.draft.sample import Setting, Settings
from mmpipe.draft.scores import DETAIL, READABLE, Guesses
from mmpipe.draft.texts import LONGEST_TEXT, SECONDS, Text
from mmpipe.game.rulebook import RulesSpec
from mmpipe.parsing.values import NUMBER_WORDS, shown

_LEARNT_FROM, _TRIED_ON = 30, 24  # records, and turns
_MOST_LEADS = 4  # for each form of code, so that common words crowd out nothing else
_LONGEST_LINE, _LONGEST_REPLY, _LONGEST_LEAD = 2000, 300, 40  # characters that are searched
_LONGEST_MEMBER = 2000  # characters; a longer member of a turn is a model's reasoning
_SHORT_TEXT, _NAMING_WORDS = (
    100,
    3,
)  # a code has its short field's name, or else the words before it
_MOST_COUNTS, _MOST_WORDINGS = 4, 8  # in a reply, and of the text before each
_RARE_WORDING = 0.05  # of the replies
_MOST_TOKENS = 20  # before a score

#: Each form of code: how to find one, and its pattern given how many symbols it has.
_CODES = {
    r"(?<![\w.])\d{3,}(?!\w)": r"\d{{3,}}",
    r"\b[A-Z]{3,}\b": r"[A-Z]{{{n}}}\b",
    r"\b[a-z]{4,8}\b": r"[a-z]{{{n}}}\b",
    r"\b(?=\w*\d)(?=\w*[A-Z])[0-9A-Z]{3,}\b": r"[0-9A-Z]{{{n}}}\b",
    r"\b\w(?:(?:,? |,)\w){2,}\b": r"\w(?:{gap}\w){{{more}}}\b",
    rf"(?i)\b({words.COLOURS})(?:(?:,? |,)(?1)){{2,}}\b": r"\w+(?:{gap}\w+){{{more}}}",
    r"\[[^][\n]+\]": r"\[[^][\n]+\]",
    r"\([^()\n]+\)": r"\([^()\n]+\)",
    r"\p{So}(?:\ufe0f? ?\p{So}){2,}": r"(?:\p{{So}}\ufe0f? ?){{{n}}}",
}
_LAST_WORD = re.compile(r"(?:[^\W\d]+|^)[\W\d]*$")
_COUNT = rf"(?<![0-9])[0-9]{{1,2}}(?![0-9])|\b(?i:{'|'.join(list(NUMBER_WORDS)[:11])})\b"
_TOKEN = re.compile(r"\s+|[^\W\d]+|\d{3,}|\d+(?=[:)])|\d|[-=]*>|.")
_JOINERS = (" ", ":", ";", "=", "->", "=>", "\u2192", r"\|")  # no score begins with one
_STOPS = '.!;|)](<*",'  # a score may end at one


class _Lead(NamedTuple):
    """Where codes of one form recur in some texts."""

    before: str  # a regular expression
    code: str  # another
    name: str  # the words before the code

    @property
    def is_anywhere(self) -> bool:
        return self.before in ("", r"\b")

    @property
    def finds_words(self) -> bool:
        return "[a-z]" in self.code


class _Count(NamedTuple):
    """A small number that most replies have, between the same words."""

    before: str  # a regular expression for all that follows the count before it
    number: str  # another, for the count
    after: str  # and another, for the word that follows it
    name: str


def histories_in(text: Text, given: RulesSpec | None) -> Iterator[History]:
    """Yield the turns that each plausible pattern finds in a text."""
    if text.speaker in words.PROMPT:
        return
    texts, tried = spread(text.texts, _LEARNT_FROM), set()
    for lead in _leads(texts):
        head = f"{lead.before}(?P<guess>{lead.code})"
        for gap, reply in _gaps(lead, texts, text.is_joined):
            turns = _guesses_and_replies(head, gap, reply, texts)
            replies = [reply for _, reply in turns]
            found = tuple(turns), 0 if gap else len(_matches(head, texts))
            never_vary = len(replies) > 1 and len(set(replies)) == 1
            if found in tried or never_vary or not any(replies):
                continue
            tried.add(found)
            tail, is_plain = _whole_score(spread(turns, _TRIED_ON), replies, given)
            if tail:
                yield _history(text, head + gap + tail, [], is_adjacent=not gap)
            if not is_plain and (counts := _counts(replies)):
                yield _history(text, head + gap, counts, is_adjacent=not gap)
        if lead.before == r"\b" and not text.is_joined:
            yield from _with_the_score_first(text, lead, given)


def codes_in(field: Field) -> Iterator[Field]:
    """Yield the codes that stand once in a field's text, such as that of `Secret: 1234`."""
    texts = [text[:LONGEST_TEXT] for text in field.texts]
    if not field.holds(str) or is_most(text.isalnum() for text in texts if text):
        return
    for lead in _leads(texts):
        pattern = f"{lead.before}({lead.code})"
        found = [regex.findall(pattern, text, timeout=SECONDS) for text in texts]
        if not is_most((len(set(codes)) == 1 for codes in found if codes), NEARLY_ALL):
            continue
        first = next(text for text, codes in zip(texts, found, strict=True) if codes)
        before = regex.split(pattern, first)[0].rpartition("\n")[2] + lead.name
        name = " ".join(words.spaced(before).split()[-_NAMING_WORDS:])
        if field.name in words.GUESS or (not name and len(first) < _SHORT_TEXT):
            name = field.name
        yield field.extract(pattern, name, [codes[0] if codes else None for codes in found])


def with_text_members(history: History, given: RulesSpec | None) -> History:
    """Add the codes and scores that stand amid words in the members of a turn."""
    members = list(history.members)
    texts = [each for each in members if each.holds(str)]
    texts = [each for each in texts if is_most(len(text) < _LONGEST_MEMBER for text in each.texts)]
    members += [code for each in texts if each.name in words.GUESS for code in codes_in(each)]
    guesses = [each for each in members if each.name in words.GUESS and is_most(each.codes)]
    for reply in (each for each in texts if each.name not in words.GUESS):
        members += _counts_in(reply)
        members += _score_in(reply, guesses[-1], given) if guesses else ()
    return replace(history, members=members)


def _matches(pattern: str, texts: Sequence[str]) -> list[regex.Match[str]]:
    compiled = regex.compile(pattern)
    return [match for text in texts for match in compiled.finditer(text, timeout=SECONDS)]


def _history(text: Text, pattern: str, counts: list[_Count], is_adjacent: bool) -> History:
    """Return the turns that a pattern finds, if it is followed by these counts."""
    groups = [f"count{at}" for at in range(len(counts))]
    whole = regex.compile(pattern + _pattern_of(counts, [f"?P<{group}>" for group in groups]))
    found = [list(whole.finditer(each, timeout=SECONDS)) for each in text.texts]
    matches = [match for each in found for match in each]
    names = {"guess": "guess"} | {g: count.name for g, count in zip(groups, counts, strict=True)}
    members = [
        Field(group, names.get(group, ""), [match[group] for match in matches])
        for group in whole.groupindex
    ]

    def settings(chosen: Chosen) -> list[Settings]:
        renamed = {member.expression: f"?P<{name}>" for name, member in chosen.items()}
        final = pattern + _pattern_of(counts, list(map(renamed.get, groups)))
        why = f"a turn is written like {shown(matches[0][0].strip())}"
        history = {"input.fields.history": Setting(text.expression)}
        return [history | text.settings | {"input.pattern": Setting(final, why)}]

    return History(text.place, list(map(len, found)), members, settings, True, is_adjacent)


# The guess


def _leads(texts: Sequence[str]) -> list[_Lead]:
    """Return the places at which codes recur and vary, those with the most codes first."""
    texts = spread(texts, _LEARNT_FROM)
    found, forms = defaultdict[_Lead, list[Symbols]](list), {}
    for text in texts:
        for line in dict.fromkeys(text.split("\n")):
            for form, lead, code in _codes_in_line(line[:_LONGEST_LINE]):
                found[lead].append(code)
                forms[lead] = form
    weights = {}
    for lead, codes in found.items():
        varies = len(set(codes)) > 1 or len(codes) == 1 or len(texts) == 1
        if varies and len(codes) >= SOME * len(texts):
            weights[lead] = len(set(codes)) if lead.finds_words else len(codes)
    kept, taken = [], Counter[str]()
    for lead in sorted(weights, key=lambda lead: (-weights[lead], not lead.before)):
        taken[forms[lead]] += 1
        if taken[forms[lead]] <= _MOST_LEADS:
            kept.append(lead)
    return sorted(kept, key=lambda lead: lead.is_anywhere)


def _codes_in_line(line: str) -> Iterator[tuple[str, _Lead, Symbols]]:
    """Yield each code in a line, with its form and each lead that would find it."""
    for finder, form in _CODES.items():
        for match in regex.finditer(finder, line, timeout=SECONDS):
            if code := symbols_of(match[0]):
                gap = ", ?" if "," in match[0] else " "
                pattern = form.format(n=len(code), more=len(code) - 1, gap=gap)
                for lead in _leads_of(line[: match.start()], pattern):
                    yield form, lead, code


def _leads_of(before: str, code: str) -> Iterator[_Lead]:
    """Yield the word before a code or else the start of its line, and then no lead at all."""
    line_start = "(?m)^(?:>> )?" if before.startswith(">> ") else "(?m)^"
    before = before.removeprefix(">> ")
    match = _LAST_WORD.search(before[-_LONGEST_LEAD:])
    last = match[0] if match else ""
    shape = re.sub(" {2,}|^ ", " *", escaped(last))
    if re.match(r"[^\W\d]", last):
        yield _Lead(rf"\b{shape}", code, last)
    elif last == before:
        yield _Lead(line_start + shape, code, "")
    anywhere = _Lead("" if code.startswith((r"\[", r"\(", "(?")) else r"\b", code, "")
    if not anywhere.finds_words:
        yield anywhere


# The reply


def _gaps(lead: _Lead, texts: list[str], is_joined: bool) -> Iterator[tuple[str, str]]:
    """Yield what may lie between a guess and its reply, with the pattern of that reply."""
    guess = lead.before.removeprefix("(?m)") + lead.code
    rests = [match[1] for match in _matches(f"(?m){guess}(.*)", texts)]
    end_their_lines = [not re.search(r"\w", rest) for rest in rests]
    next_turn = ">> " if is_joined else f"(?m:.*{guess})"
    few_lines = rf".*(?:\n(?!{next_turn}).*){{0,3}}"
    if is_joined:
        if is_most(end_their_lines, NEARLY_ALL):
            yield r"\W*\n>> ", few_lines
        yield rf"(?s:(?!{guess}|\n>> ).)*\n>> ", few_lines  # the last such code in its message
        return
    may_match_marks = lead.is_anywhere and not lead.code.startswith(r"\d")
    yield "", ".*" if may_match_marks or "^" in guess else f"(?:(?!{guess}).)*"
    if is_most(end_their_lines):
        yield r"[^\w\n]*\n\s*" if any(rests) else r"\s*\n\s*", few_lines


def _guesses_and_replies(
    head: str, gap: str, reply: str, texts: list[str]
) -> list[tuple[str, str]]:
    """Return each guess, and the text in which its score may be. That may hold the next guess."""
    seen, consumed = (reply, ".*") if gap else (".*", reply)
    found = _matches(f"{head}{gap}(?=(?P<reply>{seen})){consumed}", texts)
    return [(match["guess"], match["reply"]) for match in found]


def _with_the_score_first(text: Text, lead: _Lead, given: RulesSpec | None) -> Iterator[History]:
    pattern = rf"(?m)^(?P<feedback>\S+)(?<!:) [^\w\n]*(?P<guess>{lead.code})"
    found = _matches(pattern, spread(text.texts, _LEARNT_FROM))
    guesses = Guesses([symbols_of(match["guess"]) for match in found], given)
    if guesses.scorings([Field("", "", [match["feedback"] for match in found])]):
        yield _history(text, pattern, [], is_adjacent=True)


# A score in one piece


def _score_in(member: Field, guess: Field, given: RulesSpec | None) -> Iterator[Field]:
    """Yield the score that stands amid words in a member's text."""
    pairs = zip(guess.values, member.values, strict=True)
    turns = [(code, text) for code, text in pairs if code and isinstance(text, str)][:_TRIED_ON]
    replies = [reply for _, reply in turns]
    if len(set(replies)) <= 2:  # it is a flag
        return
    tail, _ = _whole_score(turns, replies, given)
    pattern = tail.replace("?P<feedback>", "")
    if pattern not in ("", "(.*)"):
        found = (regex.match(pattern, text, timeout=SECONDS) for text in member.texts)
        yield member.extract(f"^{pattern}", member.name, [match and match[1] for match in found])


def _whole_score(
    turns: list[tuple[str, str]], replies: list[str], given: RulesSpec | None
) -> tuple[str, bool]:
    """Return the pattern whose group `feedback` takes the longest score from most replies, if any.

    Also return whether words say all that the score means.
    """
    guesses, tried = Guesses([symbols_of(guess) for guess, _ in turns], given), set()
    length = commonest(len(code or ()) for code in guesses.codes)
    for opening, form in product(_openings(replies), _score_forms(replies, length)):
        tail = f"{opening}(?P<feedback>{form})"
        found = [regex.match(tail, reply, timeout=SECONDS) for _, reply in turns]
        scores = tuple(match["feedback"] if match else None for match in found)
        rests = {match.string[match.end() :] for match in found if match}
        is_cut_short = len(rests) > 1 and words.MISPLACED in map(words.count_meanings, rests)
        if scores in tried or is_cut_short:
            continue
        tried.add(scores)
        if scorings := guesses.scorings([Field("", "", list(scores))]):
            return tail, any(each.by_words and each.detail >= DETAIL["pegs"] for each in scorings)
    return "", False


def _score_forms(replies: list[str], length: int) -> Iterator[str]:
    """Yield patterns for a score: the line, all up to a stop, a word, or one for each symbol."""
    yield ".*"
    for stop in _STOPS:
        if is_most((stop in reply for reply in replies), SOME):
            yield rf"[^{verbatim(stop)}\n]*"
    yield r"\S+"
    yield rf"\S+(?: \S+){{{max(length - 1, 0)}}}"


def _openings(replies: list[str]) -> Iterator[str]:
    """Yield ever longer patterns for how most replies begin, up to their first count."""
    tokens = [_TOKEN.findall(reply[:_LONGEST_REPLY]) for reply in replies]
    usual = [[" " if token.isspace() else escaped(token) for token in each] for each in tokens]
    is_padded = any(re.search(r"\s\s|[\t\n]", each.rstrip()[:_LONGEST_LEAD]) for each in replies)
    opening = ""
    for at in range(_MOST_TOKENS):
        following = commonest(each[at] if at < len(each) else "" for each in usual)
        if following not in _JOINERS:
            may_lack_its_space = opening.endswith(" ") and any(len(each) < at for each in usual)
            yield opening + "?" if may_lack_its_space else opening
        usual = [each for each in usual if len(each) <= at or each[at] == following]
        is_count = following == r"\d+" and _is_a_count(tokens, at)
        if not following or is_count or len(usual) < READABLE * len(replies):
            break
        opening += r"\s+" if following == " " and is_padded else following
    yield r"[^\p{So}\n]*"  # all before the first tile


def _is_a_count(tokens: list[list[str]], at: int) -> bool:
    """Whether the number at this place of most replies is small, and no label as in `3:`."""
    pairs = ("".join(each[at : at + 2]) for each in tokens if len(each) > at)
    return is_most(re.match(r"\d\d?(?![:)\d])", pair) for pair in pairs)


# A score in counts


def _counts_in(member: Field) -> Iterator[Field]:
    """Yield each small number that a member's text holds, named by the words beside it."""
    texts = [text[:_LONGEST_REPLY] for text in member.texts]
    if is_most(text.isdigit() for text in texts if text):
        return
    counts = _counts(list(filter(None, texts)))
    for at, count in enumerate(counts):
        pattern = _pattern_of(counts, [*[None] * at, ""])
        found = (regex.search(pattern, text, timeout=SECONDS) for text in texts)
        yield member.extract(pattern, count.name, [match and match[1] for match in found])


def _counts(replies: Sequence[str]) -> list[_Count]:
    """Return the small numbers that most replies have, each between the same words."""
    pieces = [re.split(f"({_COUNT})", reply[:_LONGEST_REPLY]) for reply in replies]
    counts: list[_Count] = []
    for at in range(0, 2 * _MOST_COUNTS, 2):  # pieces are texts and numbers in turn
        having = [each[at : at + 3] for each in pieces if len(each) > at + 1]
        if not having or len(having) < READABLE * len(pieces):
            break
        befores, numbers, afters = zip(*having, strict=True)
        is_next_turn = any(re.search("[0-9]{3}", text) for text in befores)
        if counts and (is_next_turn or len(set(befores)) > _MOST_WORDINGS):
            break
        counts.append(_count(befores, numbers, afters))
    return counts


def _count(befores: Sequence[str], numbers: Sequence[str], afters: Sequence[str]) -> _Count:
    """Return the count that stands between these texts, as in `bulls: 2` or `2 bulls`."""
    wordings = Counter(befores)
    before = _any_of([text for text, n in wordings.items() if _is_usual(n, wordings)])
    number = r"\d+" if all(map(str.isdigit, numbers)) else r"\w+"
    label = re.search(r"[^\W\d][\w -]*(?:\W{0,3}[:=]\s*|)$", commonest(befores))
    if label and (re.search("[:=]", label[0]) or not label[0].endswith(" ")):
        return _Count(before, number, "", label[0].strip())
    name = re.split(r"[,.;\n]| and ", commonest(afters))[0]
    word = re.sub(r"(?s)^( ?[^\W\d]*).*", r"\1", _common_start(afters))
    return _Count(before, number, escaped(word.rstrip()), name.strip())


def _is_usual(count: int, wordings: Counter[str]) -> bool:
    """Whether a wording is no typo. Among very many, none stands out as one."""
    return count > _RARE_WORDING * wordings.total() or len(wordings) > _MOST_WORDINGS


def _any_of(texts: list[str]) -> str:
    """Return a regular expression for texts that begin and end alike."""
    if len(set(map(escaped, texts))) == 1:
        return escaped(texts[0])
    start = _common_start(texts).rstrip("0123456789")
    rests = [text.removeprefix(start) for text in texts]
    end = _common_start([rest[::-1] for rest in rests])[::-1].lstrip("0123456789")
    has_numbers = any(re.search(r"[0-9\n]", rest.removesuffix(end)) for rest in rests)
    return escaped(start) + (".*?" if has_numbers else r"[^\d\n]*?") + escaped(end)


def _common_start(texts: Sequence[str]) -> str:
    alike = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in alike)


def _pattern_of(counts: Sequence[_Count], groups: Sequence[str | None]) -> str:
    """Return a pattern that ends with the last count that has a group, such as `?P<exact>`."""
    pattern = whole = ""
    for count, group in zip(counts, groups, strict=False):
        pattern += count.before + (count.number if group is None else f"({group}{count.number})")
        if group is not None:
            whole = pattern + count.after
    return whole
