"""The stage that spreads slow shards' puzzles over the workers.

A shard that solves far longer than planned writes its unsolved puzzles to files, and is put off.
This stage solves them in short tasks, each of which stores its answers, so that a stop loses
little. The shard is then verified again, from those answers.
"""

from __future__ import annotations

import math
import pickle
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from mmpipe.errors import RunError
from mmpipe.executor.base import Failed
from mmpipe.executor.stage import Done, RunState, Stage, run_stage
from mmpipe.parsing.values import counted
from mmpipe.storage.digests import checksummed, verified_bytes
from mmpipe.storage.folder import Folder

if TYPE_CHECKING:
    from mmpipe.results.pacing import Pacer, Question, Reply

#: A task begins no puzzle after this long, and leaves the rest to new tasks.
LONGEST_TASK_SECONDS = 15.0
_PLANNED_TASK_SECONDS = 2.0
_MOST_PIECES = 32  # that one task's remainder is split into: its pace is only a guess
_PUZZLES_PER_FILE = 20_000


def allowance(planned_seconds: float) -> float:
    """Return how long a shard may search before it puts off the rest of its puzzles."""
    return min(1 + 3 * planned_seconds, LONGEST_TASK_SECONDS)


class PuzzleRange(NamedTuple):
    """Some of the puzzles that a shard put off."""

    source: str
    shard_key: str
    digest: str  # of the file of questions, which it also names
    start: int
    stop: int

    def split(self, seconds_per_puzzle: float) -> list[PuzzleRange]:
        puzzles = self.stop - self.start
        wanted = math.ceil(puzzles * seconds_per_puzzle / _PLANNED_TASK_SECONDS)
        pieces = min(max(wanted, 2), _MOST_PIECES, puzzles)
        bounds = [self.start + puzzles * at // max(pieces, 1) for at in range(pieces + 1)]
        return [self._replace(start=start, stop=stop) for start, stop in pairwise(bounds)]


class Backlog(NamedTuple):
    """What a task leaves when its time is up."""

    answers: list[str]  # the names of the files that it stored
    unsolved: list[PuzzleRange]


@dataclass(frozen=True)
class AnswerFiles:
    """The stored answers of the shards that are put off. A name begins with its shard's key."""

    output: Folder

    @property
    def _folder(self) -> str:
        return f"{self.output.state}/answers"

    def by_shard(self) -> defaultdict[str, list[str]]:
        names = defaultdict(list)
        for entry in self.output.store.children(self._folder):
            names[entry.name.partition("-")[0]].append(entry.name)
        return names

    def save(self, shard_key: str, replies: Sequence[Reply]) -> list[str]:
        """Store replies, if there are any, and return the new names."""
        from mmpipe.results.pacing import dump_replies

        if not replies:
            return []
        name, store = f"{shard_key}-{uuid.uuid4().hex}", self.output.store
        store.make_folder(self._folder)
        store.write(f"{self._folder}/{name}", checksummed(dump_replies(replies)))
        return [name]

    def load(self, names: Iterable[str]) -> Iterator[Reply]:
        """Yield the replies in these files. The puzzles of a damaged file are solved again."""
        from mmpipe.results.pacing import load_replies

        for name in names:
            if stored := verified_bytes(self.output.store.read(f"{self._folder}/{name}")):
                yield from load_replies(stored)

    def clear(self) -> None:
        with suppress(OSError):  # the next run removes what is left
            self.output.store.remove_folder(self._folder)


def put_off(
    pacer: Pacer, batches: Iterable[object], output: Folder, source: str, shard_key: str
) -> Backlog:
    """Store what a pacer has solved, and what it defers while `batches` goes through its shard."""
    unsolved: list[PuzzleRange] = []

    def flush(at_least: int) -> None:
        if (puzzles := sum(map(len, pacer.questions))) >= at_least:
            digest = sha256(data := pickle.dumps(pacer.questions)).hexdigest()
            output.store.write(f"{output.staging}/{digest}", data)
            whole = PuzzleRange(source, shard_key, digest, 0, puzzles)
            unsolved.extend(whole.split(pacer.seconds_per_puzzle))
            pacer.questions.clear()

    pacer.questions.clear()  # they are about to be asked again
    for _ in batches:
        flush(_PUZZLES_PER_FILE)
    flush(1)
    return Backlog(AnswerFiles(output).save(shard_key, pacer.replies), unsolved)


@dataclass(frozen=True)
class _SolveRange(Stage[PuzzleRange, Backlog]):
    name = "solving hard puzzles"

    output: Folder

    def compute(self, puzzles: PuzzleRange) -> Backlog:
        from mmpipe.engine.budget import clock

        self.output.check_locked()
        questions = _within(_read_questions(self.output, puzzles.digest), puzzles)
        began, replies = clock(), []
        seconds = LONGEST_TASK_SECONDS if puzzles.stop - puzzles.start > 1 else math.inf
        for question in questions:
            reply = question.ask(began + seconds)
            replies += [reply] if reply.stop > reply.start else []
            if reply.stop < question.start + len(question):
                break
        solved = sum(reply.stop - reply.start for reply in replies)
        rest = puzzles._replace(start=puzzles.start + solved)
        answers = AnswerFiles(self.output).save(puzzles.shard_key, replies)
        return Backlog(answers, rest.split((clock() - began) / max(solved, 1)))

    def remainder(self, puzzles: PuzzleRange, backlog: Backlog) -> list[PuzzleRange]:
        return backlog.unsolved

    def describe(self, puzzles: PuzzleRange) -> str:
        return puzzles.source

    def cost(self, puzzles: PuzzleRange) -> float:
        return puzzles.stop - puzzles.start


def _read_questions(output: Folder, digest: str) -> list[Question]:
    """Load a file of questions, if it has the bytes that this run's own task wrote."""
    data = output.store.read(f"{output.staging}/{digest}") or b""
    if sha256(data).hexdigest() != digest:
        raise RunError(f"a working file in {output} was changed during the run")
    questions: list[Question] = pickle.loads(data)
    return questions


def _within(questions: Iterable[Question], puzzles: PuzzleRange) -> Iterator[Question]:
    """Yield the parts of the questions that lie in the range, which counts across them all."""
    offset = 0
    for question in questions:
        start, stop = max(puzzles.start - offset, 0), min(puzzles.stop - offset, len(question))
        if start < stop:
            yield question.slice(start, stop)
        offset += len(question)


def solve_hard_puzzles(
    unsolved: Sequence[PuzzleRange], answers: dict[str, list[str]], run: RunState
) -> dict[str, Failed]:
    """Solve the puzzles, adding the new files to `answers`. Return the failures, by shard key."""
    failures: dict[str, Failed] = {}

    def collect(puzzles: PuzzleRange, outcome: Done[Backlog] | Failed) -> None:
        if isinstance(outcome, Failed):
            failures[puzzles.shard_key] = outcome
        else:
            answers[puzzles.shard_key] += outcome.value.answers

    detail = f"{counted(sum(each.stop - each.start for each in unsolved), 'puzzle')} put off"
    run_stage(_SolveRange(run.output), unsolved, run, collect, detail)
    return failures
