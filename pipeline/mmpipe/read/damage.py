"""Tell a damaged file, which no retry mends, from a failing disk or network."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmpipe.parsing.values import printable
from mmpipe.read.batch import Unreadable
from mmpipe.read.registry import CODECS, FileFormat

_DECODERS = (
    *("pyarrow", "_lzma"),
    *("gzip", "isal", "igzip_lib", "zlib"),
    *("_zstd", "backports.zstd", "compression.zstd"),
)


@contextmanager
def reporting_damage(file_format: FileFormat) -> Iterator[None]:
    """Raise Unreadable in place of a decoder's own error."""
    try:
        yield
    except UnicodeError as error:
        raise Unreadable(_wrong_encoding(error, file_format.encoding)) from None
    except Exception as error:
        if not _is_damage(error):
            raise
        codec = file_format.compression
        what = CODECS[codec].title if codec else file_format.name
        raise Unreadable(f"damaged or truncated {what} data: {printable(str(error))}") from None


def _wrong_encoding(error: UnicodeError, encoding: str) -> str:
    cause = f"it is not {encoding.upper()} text"
    if isinstance(error, UnicodeDecodeError):
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        cause += f", near '{printable(near.decode(encoding, errors='backslashreplace'))}'"
    advice = "set input.encoding to the one it was saved in, such as cp1252, cp1250 or shift_jis"
    return f"{cause}; {advice}, or to utf-8 if only some records are damaged"


def _is_damage(error: Exception) -> bool:
    if type(error) is OSError:  # Arrow's has no errno, and a disk's or a network's has one
        return not error.errno
    from_decoder = type(error).__module__.startswith(_DECODERS) or isinstance(error, EOFError)
    return from_decoder and not isinstance(error, MemoryError)
