"""What a file's name says about its format, and whether it can hold records."""

import re
from collections.abc import Container

from mmpipe.config.input import InputFormat
from mmpipe.config.output import OutputFormat
from mmpipe.read.registry import CODECS, FORMATS

_EXTENSIONS = {extension: name for name, row in FORMATS.items() for extension in row.extensions}
_COMPRESSED = "|".join(extension for codec in CODECS.values() for extension in codec.extensions)
_COMPRESSED_EXTENSION = re.compile(rf"\.({_COMPRESSED})$")
_PAPERS = re.compile(
    r"(readme|licen[cs]e|copying|copyright|notice|citation|changelog|changes|authors|contributing)"
    r"([-_.][\w.-]*)?"
)
_DOCUMENTS = re.compile(r".*\.(md|markdown|rst|html?|tex)")
#: The names of files that hold no records, for each rule that leaves them out of a folder.
_NO_RECORDS = {
    "documentation": r".*\.(pdf|docx?|pptx?|cff|bib)",
    "images and other media": r".*\.(png|jpe?g|gif|svg|webp|bmp|tiff?|ico|mp[34]|wav|webm)",
    "scripts and settings": r".*\.(py[ci]?|ipynb|sh|bat|ps1|r|[jt]s|ya?ml|toml|ini|cfg|lock)"
    r"|makefile|dockerfile|requirements.*\.txt",
    "checksums": r".*\.(crc|md5|sha\d+)|(md5|sha\d+|check)sums?(\.txt)?",
    "descriptions of the dataset": r"dataset_(infos?|dict)\.json"
    r"|(croissant|datapackage|dataset-metadata)\.json",
    "files of the desktop": r"~\$.*|thumbs\.db",
}


def named_as_compressed(name: str) -> bool:
    return bool(_COMPRESSED_EXTENSION.search(name.lower()))


def format_by_name(name: str) -> InputFormat | None:
    stem, _, extension = _COMPRESSED_EXTENSION.sub("", name.lower()).rpartition(".")
    return _EXTENSIONS.get(extension) if stem else None


def known_extension(name: str) -> bool:
    return format_by_name(name) is not None


def why_no_records(name: str, beside: Container[str], declared: InputFormat | None) -> str | None:
    """Name the kind of a file that a folder's run leaves out, given its neighbours' names.

    >>> [why_no_records(name, (), None) for name in ("README.md", "part-00001", "notice.csv")]
    ['documentation', None, None]
    """
    name = name.lower()
    if _PAPERS.fullmatch(name) and not known_extension(name):
        return "documentation"
    if _DOCUMENTS.fullmatch(name) and declared != "text":
        return "documentation"
    if name == "state.json" and "dataset_info.json" in beside:  # Hugging Face's save_to_disk
        return "descriptions of the dataset"
    return next((kind for kind, names in _NO_RECORDS.items() if re.fullmatch(names, name)), None)


def writable_format(name: str) -> OutputFormat | None:
    format = None if named_as_compressed(name) else format_by_name(name)
    return format if format in ("parquet", "jsonl") else None
