"""List the texts in which records may keep their turns: a prompt, lines, or a chat's messages."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from mmpipe.draft import words
from mmpipe.draft.fields import (
    HALF,
    NEARLY_ALL,
    Field,
    fields_of,
    is_most,
    literal,
    split_by,
    verbatim,
)
from mmpipe.draft.sample import Setting, Settings
from mmpipe.game.transcript import Transcript
from mmpipe.parsing.values import shown

SHORTEST_TEXT, LONGEST_TEXT = 8, 50_000  # characters that can hold a turn, and that are searched
SECONDS = 5.0  # for one search of one text

_NEXT_MESSAGE = "\n>> "
_MOST_ROLES = 6
_OPENING = 30  # characters that tell instructions from other messages
# Characters in instructions. If only one or two records have them, more are needed to be sure.
_INSTRUCTIONS, _RARE_INSTRUCTIONS = 80, 300
_EXAMPLE_LINES = 4  # how far "for example" reaches
_MANY_RECORDS, _PROSE_WORDS = 5, 10  # a line of so many words in so many records is no turn
_DATA = re.compile(r"""\s*(?:\[\s*(?:[\[{(]|array|list)|\{\s*["'])""")
_MAY_HOLD_A_CODE = re.compile(r"\d{3}|[A-Z]{3}|\b\w,? \w,? \w\b|\w{4}\W{0,3}[:>]")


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
        if self.is_joined or self.speaker in words.PLAYER:
            return False
        return words.secret_rank(self.place.name) != words.OTHER_THING

    @cached_property
    def field(self) -> Field:
        is_list = not self.is_joined and not self.place.holds(str)
        expression = f"join({literal(chr(10))}, {self.expression})" if is_list else self.expression
        return Field(expression, self.place.name, list(self.texts))


def texts_of(field: Field) -> Iterator[Text]:
    """Yield the ways in which a field is a text: itself, its lines, or its messages."""
    if field.holds(str):
        # Data that could not be decoded is damaged, and a pattern would hide what it has lost.
        texts = filter(None, field.texts)
        if is_most((len(text) >= SHORTEST_TEXT and not _DATA.match(text) for text in texts), HALF):
            yield _without_examples(Text(field, field.expression, _cut(field.texts), {}))
    elif field.lists_hold(str):
        messages = [list(map(str, each)) for each in field.lists]
        yield _as_lines(field, field.expression, messages)
        yield _as_dialogue(field, field.expression, messages)
    elif field.lists_hold(dict):
        yield from _of_chat(field)


def _cut(texts: list[str]) -> list[str]:
    return [text[:LONGEST_TEXT].replace("\r\n", "\n") for text in texts]


def _as_lines(place: Field, expression: str, chats: list[list[str]], why: str = "") -> Text:
    """Return messages that each hold whole turns."""
    texts = _cut(["\n".join(chat) for chat in chats])
    settings = {"input.fields.history": Setting(expression, why)}
    return _without_examples(Text(place, expression, texts, settings))


def _as_dialogue(place: Field, expression: str, chats: list[list[str]], why: str = "") -> Text:
    """Return messages as one text, in which a guess's score may be in the next message."""
    texts = _cut([_NEXT_MESSAGE.join(chat) for chat in chats])
    expression = f"join({literal(_NEXT_MESSAGE)}, {expression})"
    return Text(place, expression, texts, {"input.fields.history": Setting(expression, why)}, True)


def _of_chat(place: Field) -> Iterator[Text]:
    """Find the members that are a message's role and its content, and yield the chat's texts."""
    members = [each for each in fields_of(place.items) if _may_be_said(each)]
    roles = [each for each in members if 1 < len(set(map(str, each.values))) <= _MOST_ROLES]
    role = min(roles, key=_characters, default=None)
    if content := max(
        (each for each in members if each is not role), key=_characters, default=None
    ):
        yield from _Chat(place, role, content).texts()


def _may_be_said(member: Field) -> bool:
    is_secret = words.secret_rank(member.name) == words.SURELY
    return member.holds(str) and member.name != "_source" and not is_secret


def _characters(member: Field) -> int:
    return len(str(member.values))


@dataclass(frozen=True)
class _Chat:
    """The messages of each record."""

    place: Field
    role: Field | None
    content: Field

    def texts(self) -> Iterator[Text]:
        """Yield the messages of each role, the host's first, and then the whole dialogue."""
        speakers = list(dict.fromkeys(speaker for speaker, _ in self._messages))
        prompts = [speaker for speaker in speakers if speaker in words.PROMPT]
        talkers = [speaker for speaker in speakers if speaker not in prompts]
        if self.role is None:
            yield _as_lines(self.place, *self._select(talkers, [], ""))
            yield _as_dialogue(self.place, *self._select(talkers, [], ""))
            return
        for speaker in sorted(talkers, key=lambda name: name in words.PLAYER) + prompts:
            test = f"{self.role.expression} == {literal(speaker)}"
            why = f"the turns are in the messages of {shown(speaker)}"
            text = _as_lines(self.place, *self._select([speaker], [test], why))
            yield replace(text, speaker=speaker)
        tests = [f"{self.role.expression} != {literal(speaker)}" for speaker in prompts]
        yield _as_dialogue(
            self.place, *self._select(talkers, tests, "the turns are in the dialogue")
        )

    @cached_property
    def _messages(self) -> list[tuple[str, object]]:
        speakers = map(str, self.role.values) if self.role else [""] * len(self.content.values)
        return list(zip(speakers, self.content.values, strict=True))

    @cached_property
    def _instructions(self) -> list[str]:
        """The openings of the host's long messages that come once in most records."""
        counts = Counter(
            text
            for speaker, text in self._messages
            if isinstance(text, str) and speaker not in words.PROMPT and speaker not in words.PLAYER
        )
        records, openings = len(self.place.values), []
        for text, count in counts.items():
            is_long = len(text) > (_INSTRUCTIONS if count > 2 else _RARE_INSTRUCTIONS)
            if is_long and HALF * records < count <= records:
                openings.append(text[:_OPENING])
        return openings

    def _select(
        self, speakers: list[str], tests: list[str], why: str
    ) -> tuple[str, list[list[str]], str]:
        """Return the expression for these speakers' messages, those messages, and the reason."""
        chats = []
        for messages in split_by(self._messages, self.place.sizes):
            said = (text for who, text in messages if who in speakers and isinstance(text, str))
            chats.append([text for text in said if text[:_OPENING] not in self._instructions])
        content = self.content.expression
        tests = tests + [f"!starts_with({content}, {literal(each)})" for each in self._instructions]
        chosen = "?" + " && ".join(tests) if tests else "*"
        if why and self._instructions:
            why += ", but for the instructions"
        return f"{self.place.expression}[{chosen}].{content}", chats, why


def _without_examples(text: Text) -> Text:
    """Leave out the lines of a prompt that show a turn as an example, and never change."""
    examples = list(_examples([each.split("\n") for each in text.texts if each]))
    if not examples:
        return text
    longest = [one for one in examples if all(one not in other for other in {*examples} - {one})]
    ignore = Setting("|".join(longest), "this example is the same in every record")
    texts = list(map(Transcript("(?P<guess>)", ignore.value, SECONDS).heeded, text.texts))
    return replace(text, texts=texts, settings=text.settings | {"input.ignore": ignore})


def _examples(records: list[list[str]]) -> Iterator[str]:
    """Yield a pattern for each fixed line with a code that is called an example, or is prose."""
    counts = Counter(line for lines in records for line in set(lines))
    fixed = {line for line, count in counts.items() if count >= NEARLY_ALL * len(records)}
    if len(fixed) == len(counts):  # nothing tells an example from a turn
        return
    for at, line in enumerate(records[0]):
        if line not in fixed or not _MAY_HOLD_A_CODE.search(line):
            continue
        upwards = list(takewhile(fixed.__contains__, records[0][at::-1]))[:_EXAMPLE_LINES]
        labels = [up for up, each in enumerate(upwards) if each in words.EXAMPLE]
        is_prose = len(line.split()) >= _PROSE_WORDS and re.search(r"\d", line)
        if labels:
            yield r"\n".join(map(verbatim, upwards[labels[0] :: -1]))
        elif is_prose and len(records) >= _MANY_RECORDS:
            yield verbatim(line)
