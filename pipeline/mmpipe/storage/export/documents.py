"""Write the records of JSON documents, texts and workbooks as JSON lines."""

import re
from collections.abc import Iterable
from itertools import compress

import numpy as np

from mmpipe.parsing.json_text import dump_json, encodable
from mmpipe.read.batch import Batch
from mmpipe.read.registry import FileFormat
from mmpipe.storage.export.lines import compressing
from mmpipe.storage.export.routing import Route, Sinks

#: JSON has line breaks only between its tokens.
_LINE_BREAK = re.compile(r"[\r\n]\s*")


def convert(batches: Iterable[Batch], file_format: FileFormat, route: Route, sinks: Sinks) -> None:
    """Write each stored row as a line, where `route` sends its place among them."""
    row = 0
    with compressing(sinks, file_format.compression) as streams:
        for batch in batches:
            lines = _matches(batch) if file_format.name == "text" else _items(batch)
            routes = route(np.arange(row, row := row + len(batch)) + 1)
            for to, sink in streams.items():
                chosen = compress(lines, (routes == to).tolist())
                sink.write(encodable("".join(f"{line}\n" for line in chosen)).encode())


def _matches(batch: Batch) -> list[str]:
    return list(map(dump_json, batch.load(np.arange(len(batch)))))


def _items(batch: Batch) -> list[str]:
    """Return each item's own JSON on one line, with `_document` if the mapping reads that."""
    texts = (_LINE_BREAK.sub(" ", batch.text(at, None).strip()) for at in range(len(batch)))
    if batch.document is None:
        return list(texts)
    member = f'"_document": {dump_json(batch.document)}'
    return [_with_member(text, member) for text in texts]


def _with_member(text: str, member: str) -> str:
    """Add a member to the JSON of an object.

    >>> [_with_member(text, '"b": 2') for text in ('{"a": 1 }', "{ }", "[]")]
    ['{"a": 1, "b": 2}', '{"b": 2}', '[]']
    """
    if not text.startswith("{"):
        return text
    members = filter(None, [text[1:-1].strip(), member])
    return f"{{{', '.join(members)}}}"
