"""Lets a task put off slow puzzles, so that other tasks can solve them.

`paced` stands around each call of the engine that may search. Under a `Pacer`, those calls share an
allowance of time. The puzzles that it does not reach become questions, and the call raises
`Deferred`. Once they are answered, the same call returns the joined answers. No puzzle is cut
short or solved twice, so the results are those of a plain call.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from xxhash import xxh3_128

from mmpipe.engine.batch import Answers, Effort, Histories, Play, Reasons, concatenate
from mmpipe.engine.budget import clock
from mmpipe.game.rules import Rules

Output = TypeVar("Output")
EngineCall = Callable[[Rules, Histories, Effort], Output]

_OUTPUT_TYPES = {each.__name__: each for each in (Answers, Reasons, Play)}
_WORTH_KEEPING_SECONDS = 2e-5  # for a puzzle. A table is faster than reading its answers back


class Deferred(BaseException):
    """Some of a call's puzzles were put off. It is no error, so `except Exception` lets it pass."""


class Reply(NamedTuple):
    """The engine's output for consecutive puzzles of one call."""

    call: str
    start: int
    outputs: tuple[Any, ...]  # what the function returned, as a tuple

    @property
    def stop(self) -> int:
        return self.start + len(self.outputs[0].ran_out)


@dataclass(frozen=True)
class Question:
    """Consecutive puzzles of one call to the engine."""

    call: str  # the hash of the whole call
    start: int  # where these puzzles begin in it
    function: EngineCall[Any]
    rules: Rules
    histories: Histories
    effort: Effort

    def __len__(self) -> int:
        return len(self.histories)

    def slice(self, start: int, stop: int) -> Self:
        return replace(self, start=self.start + start, histories=self.histories.slice(start, stop))

    def ask(self, pause_at: float) -> Reply:
        """Solve the first puzzles: as many as are begun before `clock` passes `pause_at`."""
        output = self.function(self.rules, self.histories, replace(self.effort, pause_at=pause_at))
        return Reply(self.call, self.start, output if isinstance(output, tuple) else (output,))


class Pacer:
    """Answers calls from earlier replies, or else within its allowance, or else defers them."""

    def __init__(self, seconds: float, earlier: Iterable[Reply] = ()) -> None:
        self.questions: list[Question] = []  # deferred
        self.replies: list[Reply] = []  # new, and slow enough to keep
        self.seconds_per_puzzle = 0.0  # in the last of those
        self._seconds_left = seconds
        self._known = defaultdict[str, dict[int, Reply]](dict)
        for reply in sorted(earlier, key=lambda reply: reply.stop):
            self._known[reply.call][reply.start] = reply

    @contextmanager
    def installed(self) -> Iterator[None]:
        token = _pacer.set(self)
        try:
            yield
        finally:
            _pacer.reset(token)

    def answer(self, whole: Question) -> tuple[Any, ...]:
        """Return the outputs for all of a call's puzzles. Raises Deferred."""
        known, replies, at = self._known[whole.call], list[Reply](), 0
        while at < len(whole):
            if at in known:
                replies.append(known[at])
                at = known[at].stop
            else:
                stop = min((start for start in known if start > at), default=len(whole))
                replies.append(self._ask(whole.slice(at, stop)))
                at = stop
        if sum(reply.stop - reply.start for reply in replies) < len(whole):
            raise Deferred
        if len(replies) == 1:
            return replies[0].outputs
        return tuple(map(concatenate, zip(*(reply.outputs for reply in replies), strict=True)))

    def _ask(self, question: Question) -> Reply:
        began = clock()
        reply = question.ask(began + self._seconds_left)
        seconds, solved = clock() - began, reply.stop - reply.start
        if solved < len(question):
            self.questions.append(question.slice(solved, len(question)))
        if solved and self._seconds_left > 0 and seconds > solved * _WORTH_KEEPING_SECONDS:
            self._seconds_left -= seconds
            self.seconds_per_puzzle = seconds / solved
            self.replies.append(reply)
            self._known[reply.call][reply.start] = reply
        return reply


_pacer: ContextVar[Pacer] = ContextVar("pacer")


def paced(
    function: EngineCall[Output], rules: Rules, histories: Histories, effort: Effort
) -> Output:
    """Return `function(rules, histories, effort)`. Under a Pacer, it may raise Deferred."""
    pacer = _pacer.get(None)
    if pacer is None or not len(histories):
        return function(rules, histories, effort)
    digest = xxh3_128(f"{function.__name__} {rules.json} {effort} {len(histories)}".encode())
    for data in rules.words or b"", histories.starts, histories.guesses, histories.scores:
        digest.update(data)  # type: ignore[arg-type]
    outputs = pacer.answer(Question(digest.hexdigest(), 0, function, rules, histories, effort))
    return cast(Output, outputs if len(outputs) > 1 else outputs[0])


def dump_replies(replies: Sequence[Reply]) -> bytes:
    """Write replies as JSON. They outlive the run, and loading a pickle would run its code."""

    def plain(output: Any) -> tuple[str, list[Any]]:
        arrays = (getattr(output, field.name) for field in fields(output))
        return type(output).__name__, [(a.dtype.str, a.shape, a.tobytes().hex()) for a in arrays]

    return json.dumps([(*reply[:2], list(map(plain, reply.outputs))) for reply in replies]).encode()


def load_replies(stored: bytes) -> list[Reply]:
    def restored(name: str, arrays: list[Any]) -> Any:
        return _OUTPUT_TYPES[name](
            *(
                np.frombuffer(bytearray.fromhex(data), kind).reshape(shape)
                for kind, shape, data in arrays
            )
        )

    return [
        Reply(call, start, tuple(restored(*output) for output in outputs))
        for call, start, outputs in json.loads(stored)
    ]
