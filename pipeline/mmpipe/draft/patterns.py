"""Learn the pattern of turns in text from the shape of its lines, in a prompt, notes or a chat.

A pattern is a lead, a code, a gap and a score. Leads and codes come from counting what recurs.
The score is the rest of the line, the next line or the next message, less what never varies.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product, takewhile
from typing import NamedTuple

import regex

from mmpipe.draft import words
from mmpipe.draft.fields import (
    Field,
    commonest,
    escaped,
    fields_of,
    is_most,
    literal,
    spread,
    symbols_of,
    verbatim,
)
from mmpipe.draft.histories import Chosen, History
from mmpipe.draft.sample import Setting, Settings
from mmpipe.draft.scores import DETAIL, Guesses
from mmpipe.game.rulebook import RulesSpec
from mmpipe.game.transcript import Transcript
from mmpipe.parsing.values import NUMBER_WORDS, shown

_LEARNT_FROM, _TRIED_ON = 30, 24  # records, and turns
_MOST_LEADS, _LONGEST_TEXT, _SECONDS = 4, 50_000, 5.0
_NEXT_MESSAGE = "\n>> "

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
_DATA = re.compile(r"""\s*(?:\[\s*(?:[\[{(]|array|list)|\{\s*["'])""")
_LAST_WORD = re.compile(r"(?:[^\W\d]+|^)[\W\d]*$")
_COUNT = rf"(?<![0-9])[0-9]{{1,2}}(?![0-9])|\b(?i:{'|'.join(list(NUMBER_WORDS)[:11])})\b"


class Lead(NamedTuple):
    """Where codes of one form recur in some texts."""

    before: str  # a regular expression
    code: str  # another
    name: str  # the words before the code


def leads(texts: Sequence[str]) -> list[Lead]:
    """Return the places at which codes recur and vary, those with the most codes first."""
    texts = spread(texts, _LEARNT_FROM)
    found, forms = defaultdict(list), dict[Lead, str]()
    for text in texts:
        for line in dict.fromkeys(text.split("\n")):
            for finder, form in _CODES.items():
                for match in regex.finditer(finder, line[:2000], timeout=_SECONDS):
                    if code := symbols_of(match[0]):
                        gap = ", ?" if "," in match[0] else " "
                        pattern = form.format(n=len(code), more=len(code) - 1, gap=gap)
                        for lead in _leads_of(line[: match.start()], pattern):
                            found[lead].append(code)
                            forms[lead] = form
    varied = {
        lead: len(codes) * (1 if "[a-z]" not in lead.code else len(set(codes)) / len(codes))
        for lead, codes in found.items()
        if len(codes) >= len(texts) / 3 and len(set(codes)) >= min(len(texts), 2, len(codes))
    }
    ranked = sorted(varied, key=lambda lead: (-varied[lead], not lead.before))
    best = defaultdict(list)  # of each form, so that common words crowd out nothing else
    for lead in ranked:
        best[forms[lead]].append(lead)
    kept = [lead for lead in ranked if lead in best[forms[lead]][:_MOST_LEADS]]
    return sorted(kept, key=lambda lead: len(lead.before) < 3)


def _leads_of(before: str, code: str) -> Iterator[Lead]:
    is_message, before = before.startswith(">> "), before.removeprefix(">> ")
    last = match[0] if (match := _LAST_WORD.search(before[-40:])) else ""
    shape = re.sub(" {2,}|^ ", " *", escaped(last))
    if re.match(r"[^\W\d]", last):
        yield Lead(rf"\b{shape}", code, last)
    elif last == before:
        yield Lead(f"(?m)^(?:>> )?{shape}" if is_message else f"(?m)^{shape}", code, "")
    if "[a-z]" not in code:
        yield Lead(r"\b" * (code[:2] not in (r"\[", r"\(", "(?")), code, "")


def codes_in(field: Field) -> Iterator[Field]:
    """Yield the codes that stand once in a field's text, such as that of `Secret: 1234`."""
    texts = [value[:_LONGEST_TEXT] if isinstance(value, str) else "" for value in field.values]
    if not field.holds(str) or is_most(text.isalnum() for text in texts if text):
        return
    for lead in leads(texts):
        pattern = f"{lead.before}({lead.code})"
        found = [regex.findall(pattern, text, timeout=_SECONDS) for text in texts]
        if is_most((len(set(each)) == 1 for each in found if each), 0.95):
            expression = f"regexp_extract({field.expression or '@'}, {literal(pattern)})"
            first = next(t for t, each in zip(texts, found, strict=True) if each)
            before = regex.split(pattern, first)[0].rpartition("\n")[2] + lead.name
            name = " ".join(words.spaced(before).split()[-3:])
            is_whole = (not name and len(first) < 100) or field.name in words.GUESS
            values = [each[0] if each else None for each in found]
            yield Field(expression, field.name if is_whole else name, values, field)


class _Count(NamedTuple):
    before: str  # a regular expression for all that follows the count before it
    number: str  # another, for the count
    after: str  # and another, for the word that follows it
    name: str


def _counts(replies: Sequence[str]) -> list[_Count]:
    """Return the small numbers that most replies have, each between the same words."""
    pieces = [re.split(f"({_COUNT})", reply[:300]) for reply in replies]
    counts: list[_Count] = []
    for at in range(0, 8, 2):
        having = [each for each in pieces if len(each) > at + 1]
        if len(having) < 0.6 * len(pieces) or not having:
            break
        befores = Counter(each[at] for each in having)
        usual = [text for text, count in befores.items() if count > len(having) / 20]
        if at and (len(befores) > 8 or any(re.search("[0-9]{3}", text) for text in befores)):
            break
        before = _any_of(usual if len(befores) <= 8 else list(befores))
        label = re.search(r"[^\W\d][\w -]*(?:\W{0,3}[:=]\s*|)$", commonest(befores.elements()))
        after = re.split(r"[,.;\n]| and ", commonest(each[at + 2] for each in having))[0]
        is_before = label and (not label[0].endswith(" ") or ":" in label[0] or "=" in label[0])
        name = label[0] if label and is_before else after
        word = _common_start([each[at + 2] for each in having])
        number = r"\d+" if all(each[at + 1].isdigit() for each in having) else r"\w+"
        ending = "" if is_before else escaped(re.sub(r"(?s)^( ?[^\W\d]*).*", r"\1", word))
        counts.append(_Count(before, number, ending.strip() and ending, name.strip()))
    return counts


def _common_start(texts: list[str]) -> str:
    columns = zip(*texts, strict=False)
    return texts[0][: len(list(takewhile(lambda column: len(set(column)) == 1, columns)))]


def _any_of(texts: list[str]) -> str:
    """Return a regular expression for texts that begin and end alike."""
    shapes = list(dict.fromkeys(map(escaped, texts)))
    if len(shapes) == 1:
        return shapes[0]
    start = _common_start(texts).rstrip("0123456789")
    end = _common_start([text[len(start) :][::-1] for text in texts])[::-1].lstrip("0123456789")
    is_plain = not any(
        re.search(r"[0-9\n]", text[len(start) : len(text) - len(end)]) for text in texts
    )
    return escaped(start) + (r"[^\d\n]*?" if is_plain else ".*?") + escaped(end)


def _pattern_of(counts: Sequence[_Count], groups: Sequence[str | None]) -> str:
    """Return a pattern for some counts, with a named group for those that have a name."""
    last = max(at for at, group in enumerate(groups) if group is not None)
    parts = (
        count.before + (count.number if group is None else f"({group}{count.number})")
        for count, group in zip(counts[: last + 1], groups, strict=False)
    )
    return "".join(parts) + counts[last].after


def counts_in(member: Field) -> Iterator[Field]:
    """Yield each small number that a member's text holds, named by the words beside it."""
    texts = [value if isinstance(value, str) else "" for value in member.values]
    counts = _counts([text for text in texts if text][:200]) if member.holds(str) else []
    for at, count in enumerate(counts if not is_most(t.isdigit() for t in texts if t) else ()):
        pattern = _pattern_of(counts, [*[None] * at, ""])
        found = (regex.search(pattern, text[:300], timeout=_SECONDS) for text in texts)
        expression = f"regexp_extract({member.expression or '@'}, {literal(pattern)})"
        yield Field(expression, count.name, [match and match[1] for match in found], member)


def score_in(member: Field, guess: Field, given: RulesSpec | None) -> Iterator[Field]:
    """Yield the score that stands amid words in a member's text."""
    pairs = zip(guess.values, member.values, strict=True)
    turns = [(code, text) for code, text in pairs if code and isinstance(text, str)][:_TRIED_ON]
    tail, _ = _whole_score(turns, [text for _, text in turns], given) if turns else ("", False)
    varies = len({text for _, text in turns}) > 2
    if varies and (pattern := tail.replace("?P<feedback>", "")) not in ("", "(.*)"):
        texts = (value if isinstance(value, str) else "" for value in member.values)
        found = (regex.match(pattern, text, timeout=_SECONDS) for text in texts)
        expression = f"regexp_extract({member.expression or '@'}, {literal('^' + pattern)})"
        yield Field(expression, member.name, [match and match[1] for match in found], member)


@dataclass(frozen=True)
class Text:
    """A text of each record, in which there may be turns."""

    place: Field
    expression: str
    texts: list[str]
    settings: Settings
    is_joined: bool = False  # its messages are joined by `_NEXT_MESSAGE`
    speaker: str = ""  # if it has the messages of one role

    @property
    def may_tell_the_secret(self) -> bool:
        """Whether it is not a player's, whose answer may be wrong."""
        is_players = self.speaker in words.PLAYER or words.secret_rank(self.place.name) < 0
        return not self.is_joined and not is_players

    @cached_property
    def field(self) -> Field:
        is_list = not self.is_joined and not self.place.holds(str)
        expression = f"join({literal(chr(10))}, {self.expression})" if is_list else self.expression
        return Field(expression, self.place.name, list(self.texts))


def texts_of(field: Field) -> Iterator[Text]:
    """Yield the ways in which a field is a text: itself, its lines, or its messages."""
    lists = [value if isinstance(value, list) else [] for value in field.values]
    items = [item for each in lists for item in each]
    if field.holds(str):
        texts = [value if isinstance(value, str) else "" for value in field.values]
        # Data that could not be decoded is damaged, and a pattern would hide what it has lost.
        if is_most((len(text) > 7 and not _DATA.match(text) for text in texts if text), 0.5):
            yield _without_examples(Text(field, field.expression, _cut(texts), {}))
    elif is_most(isinstance(item, str) for item in items):
        yield from _of_messages(field, field.expression, [list(map(str, each)) for each in lists])
    elif is_most(isinstance(item, dict) for item in items):
        yield from _of_chat(field, list(map(len, lists)), fields_of(items))


def _cut(texts: list[str]) -> list[str]:
    return [text[:_LONGEST_TEXT].replace("\r\n", "\n") for text in texts]


def _of_messages(
    place: Field, expression: str, chats: list[list[str]], why: str = ""
) -> Iterator[Text]:
    settings = {"input.fields.history": Setting(expression, why)}
    yield _without_examples(Text(place, expression, _cut(["\n".join(c) for c in chats]), settings))
    expression = f"join({literal(_NEXT_MESSAGE)}, {expression})"
    settings = {"input.fields.history": Setting(expression, why)}
    yield Text(place, expression, _cut([_NEXT_MESSAGE.join(c) for c in chats]), settings, True)


def _of_chat(place: Field, sizes: list[int], members: list[Field]) -> Iterator[Text]:
    """Yield the messages of each role that may give the scores, and then the whole dialogue."""
    texts = [member for member in members if member.holds(str) and member.name != "_source"]
    roles = [each for each in texts if 1 < len(set(map(str, each.values))) <= 6]
    role = min(roles, key=lambda each: len(str(each.values)), default=None)
    said = max((m for m in texts if m is not role), key=lambda m: len(str(m.values)), default=None)
    if said is None:
        return
    speakers = list(map(str, role.values)) if role else [""] * sum(sizes)
    messages = list(zip(speakers, said.values, strict=True))
    hosts = [r for r in dict.fromkeys(speakers) if r not in words.PROMPT]
    hosts.sort(key=lambda name: name in words.PLAYER)
    # Instructions are long, the same in most records, and not the player's.
    repeated = Counter(
        text
        for speaker, text in messages
        if speaker in hosts and speaker not in words.PLAYER and isinstance(text, str)
    )
    instructions = [
        text[:30]
        for text, count in repeated.items()
        if len(sizes) / 2 < count <= len(sizes) and len(text) > (80 if count > 2 else 300)
    ]
    tests = [f"!starts_with({said.expression}, {literal(each)})" for each in instructions]

    def chosen(speaking: list[str], tests: list[str], why: str) -> Iterator[Text]:
        left = iter(messages)
        chats = [
            [
                text
                for speaker, text in (next(left) for _ in range(size))
                if speaker in speaking and isinstance(text, str) and text[:30] not in instructions
            ]
            for size in sizes
        ]
        expression = f"{place.expression}[{'?' + ' && '.join(tests) if tests else '*'}]"
        why += ", but for the instructions" * bool(why and instructions)
        return _of_messages(place, f"{expression}.{said.expression}", chats, why)

    prompts = [speaker for speaker in dict.fromkeys(speakers) if speaker not in hosts]
    for host in [*hosts, *prompts] if role else ():
        assert role
        test = f"{role.expression} == {literal(host)}"
        text = next(
            chosen([host], [test, *tests], f"the turns are in the messages of {shown(host)}")
        )
        yield replace(text, speaker=host)
    others = [f"{role.expression} != {literal(each)}" for each in prompts if role]
    yield from list(chosen(hosts, [*others, *tests], "the turns are in the dialogue" * bool(role)))[
        role is not None :
    ]


def _without_examples(text: Text) -> Text:
    """Leave out the lines of a prompt that show a turn as an example, and never change."""
    records = [each.split("\n") for each in text.texts if each]
    counts = Counter(line for lines in records for line in set(lines))
    fixed = {line for line, count in counts.items() if count >= 0.9 * len(records)}
    examples = []
    for lines in records[:1] if len(fixed) < len(counts) else ():
        for at, line in enumerate(lines):
            has_code = re.search(r"\d{3}|[A-Z]{3}|\b\w,? \w,? \w\b|\w{4}\W{0,3}[:>]", line)
            if line not in fixed or not has_code:
                continue
            block = [*takewhile(fixed.__contains__, lines[at::-1])][:4]
            if said := [n for n, each in enumerate(block) if each in words.EXAMPLE]:
                examples.append(r"\n".join(map(verbatim, block[said[0] :: -1])))
            elif len(records) > 4 and len(line.split()) > 9 and re.search(r"\d", line):
                examples.append(verbatim(line))
    if not examples:
        return text
    ignore = "|".join(
        each for each in examples if not any(each in o for o in examples if o != each)
    )
    texts = list(map(Transcript("", ignore, _SECONDS).heeded, text.texts))
    why = "an example, which is the same in every record"
    return replace(
        text, texts=texts, settings=text.settings | {"input.ignore": Setting(ignore, why)}
    )


def histories_in(text: Text, given: RulesSpec | None) -> Iterator[History]:
    """Yield the turns that each plausible pattern finds in a text."""
    texts, tried = spread(text.texts, _LEARNT_FROM), set()
    for lead in leads(texts) if text.speaker not in words.PROMPT else ():
        head = f"{lead.before}(?P<guess>{lead.code})"
        for gap, reply in _gaps(text, lead, texts):
            finder = regex.compile(
                f"{head}{gap}(?=(?P<reply>{reply if gap else '.*'})){'.*' if gap else reply}"
            )
            found = [m for each in texts for m in finder.finditer(each, timeout=_SECONDS)]
            turns = tuple((match["guess"], match["reply"]) for match in found)
            replies = [reply for _, reply in turns]
            key = turns, sum(len(regex.findall(head, each)) for each in texts if not gap)
            if key in tried or len(set(replies)) < min(2, len(replies)) or not any(replies):
                continue
            tried.add(key)
            tail, is_plain = _whole_score(spread(turns, _TRIED_ON), replies, given)
            if tail:
                yield _history(text, head + gap, not gap, tail, [])
            if not is_plain and (counts := _counts(replies)):
                yield _history(text, head + gap, not gap, "", counts)
        if lead.before == r"\b":  # the score may come first
            reverse = rf"(?m)^(?P<feedback>\S+)(?<!:) [^\w\n]*(?P<guess>{lead.code})"
            found = [m for each in texts for m in regex.finditer(reverse, each, timeout=_SECONDS)]
            guesses = Guesses([symbols_of(match["guess"]) for match in found], given)
            if guesses.scorings([Field("", "", [match["feedback"] for match in found])]):
                yield _history(text, "", True, reverse, [])


def _gaps(text: Text, lead: Lead, texts: list[str]) -> Iterator[tuple[str, str]]:
    """Yield what may lie between a guess and its reply, with the pattern of that reply."""
    head = lead.before.removeprefix("(?m)") + lead.code
    ends = [m[1] for each in texts for m in regex.finditer(f"(?m){head}(.*)", each)]
    stops = ">> " if text.is_joined else f"(?m:.*{head})"
    lines = rf".*(?:\n(?!{stops}).*){{0,3}}"
    if not text.is_joined:
        can_be_marks = len(lead.before) < 3 and not lead.code.startswith(r"\d")
        yield "", ".*" if can_be_marks or "^" in head else f"(?:(?!{head}).)*"
        if is_most(not re.search(r"\w", end) for end in ends):
            yield r"[^\w\n]*\n\s*" if any(ends) else r"\s*\n\s*", lines
    elif is_most((not re.search(r"\w", end) for end in ends), 0.95):
        yield r"\W*\n>> ", lines
    if text.is_joined:  # the last such code in its message
        yield rf"(?s:(?!{head}|\n>> ).)*\n>> ", lines


def _whole_score(
    turns: list[tuple[str, str]], replies: list[str], given: RulesSpec | None
) -> tuple[str, bool]:
    """Return the pattern whose group `feedback` takes the longest score from most replies, if any.

    Also return whether words say all that the score means.
    """
    guesses, tried = Guesses([symbols_of(guess) for guess, _ in turns], given), set()
    stops = [stop for stop in '.!;|)](<*",' if is_most((stop in each for each in replies), 0.3)]
    length = commonest(len(code or ()) for code in guesses.codes)
    forms = [".*", *(rf"[^{verbatim(stop)}\n]*" for stop in stops), r"\S+"]
    forms.append(rf"\S+(?: \S+){{{max(length - 1, 0)}}}")
    for joint, form in product(_joints(replies), forms):
        tail = f"{joint}(?P<feedback>{form})"
        found = [regex.match(tail, reply, timeout=_SECONDS) for _, reply in turns]
        values = tuple(match["feedback"] if match else None for match in found)
        rests = {match.string[match.end() :] for match in found if match}
        tells_more = len(rests) > 1 and any(
            words.count_meanings(r) == words.MISPLACED for r in rests
        )
        if values not in tried and not tells_more:
            tried.add(values)
            if scorings := guesses.scorings([Field("", "", list(values))]):
                return tail, any(each.by_words and DETAIL[each.feedback] > 1 for each in scorings)
    return "", False


def _joints(replies: list[str]) -> Iterator[str]:
    """Yield ever longer patterns for how most replies begin, up to their first count."""
    tokens = [re.findall(r"\s+|[^\W\d]+|\d{3,}|\d+(?=[:)])|\d|[-=]*>|.", r[:200]) for r in replies]
    joint, usual = "", [[" " if t.isspace() else escaped(t) for t in each] for each in tokens]
    is_aligned = any(re.search(r"\s\s|[\t\n]", reply.rstrip()[:40]) for reply in replies)
    for at in range(20):
        following = commonest(each[at] if at < len(each) else "" for each in usual)
        if following not in (" ", ":", ";", "=", "->", "=>", "\u2192", r"\|"):
            yield (
                joint.removesuffix(" ") + " ?"
                if joint.endswith(" ") and any(len(u) < at for u in usual)
                else joint
            )
        usual = [each for each in usual if each[at : at + 1] in ([following], [])]
        having = [each for each in tokens if len(each) > at]
        is_count = following == r"\d+" and is_most(
            re.match(r"\d\d?[^:)\d]", "".join(each[at : at + 2]) + " ") for each in having
        )
        if not following or is_count or len(usual) < 0.6 * len(replies):
            break
        joint += r"\s+" if following == " " and is_aligned else following
    yield r"[^\p{So}\n]*"


def _history(text: Text, head: str, is_adjacent: bool, tail: str, counts: list[_Count]) -> History:
    groups = [f"?P<count{at}>" for at in range(len(counts))]
    pattern = regex.compile(head + (tail or _pattern_of(counts, groups)))
    found = [list(pattern.finditer(each, timeout=_SECONDS)) for each in text.texts]
    names = {"guess": "guess"} | {f"count{at}": count.name for at, count in enumerate(counts)}
    members = [
        Field(group, names.get(group, ""), [match[group] for each in found for match in each])
        for group in pattern.groupindex
    ]

    def settings(chosen: Chosen) -> list[Settings]:
        roles = {member.expression: f"?P<{name}>" for name, member in chosen.items()}
        named = [roles.get(f"count{at}") for at in range(len(counts))]
        first = next(match for each in found for match in each)
        why = f"a turn is written like {shown(first[0].strip())}"
        return [
            {"input.fields.history": Setting(text.expression)}
            | text.settings
            | {"input.pattern": Setting(head + (tail or _pattern_of(counts, named)), why)}
        ]

    return History(text.place, list(map(len, found)), members, settings, True, is_adjacent)
