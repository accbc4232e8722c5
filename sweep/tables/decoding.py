"""Text from a file's bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import chardet

from trainables.errors import InputError

# What Windows and Unicode programs save. With rarer ones to choose from, a lone accent is more often misread.
_CANDIDATES = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
    *("gb18030", "big5"),
]
_BLOCK = 1 << 16
_FIX = "Save it as UTF-8, or name its encoding, as in --encoding cp1251 or --encoding gb18030."


def encoding_of(path: Path, chosen: str | None) -> str:
    found = (
        chosen or chardet.detect(_sample(path), include_encodings=_CANDIDATES, compat_names=False)["encoding"]
    )
    if found is None:
        raise InputError(f"Cannot tell the encoding of {path}. {_FIX}")
    return found


def _sample(path: Path) -> bytes:
    """The first block that is not ASCII, since any before it read the same in every encoding."""
    with path.open("rb") as stream:
        block = bytearray(next((b for b in iter(lambda: stream.read(_BLOCK), b"") if not b.isascii()), b""))
        while not block[-1:].isascii() and (more := stream.read(4)):  # so as not to cut a character
            block += more
    return bytes(block)


@contextmanager
def decoded(path: Path, encoding: str) -> Iterator[TextIO]:
    """Line ends are left as they are, and a byte-order mark is passed over."""
    try:
        stream = path.open(encoding=encoding, newline="")
    except LookupError:
        raise InputError(f"Unknown encoding '{encoding}'. Try utf-8, utf-16, cp1252 or cp1251.") from None
    with stream:
        try:
            start = stream.read(100)
            if start.count("\0") > len(start) / 4:
                raise InputError(
                    f"{path} is not {encoding} text. Save it as UTF-8, or try --encoding utf-16-le."
                )
            stream.seek(0)
            stream.read(start.startswith("\ufeff"))
            yield stream
        except UnicodeError as error:
            raise InputError(f"{path}, line {_bad_line(path, encoding)}: not {encoding}. {_FIX}") from error


def _bad_line(path: Path, encoding: str) -> int:
    """Decoding runs ahead of reading, so the error itself does not say."""
    with path.open(encoding=encoding, errors="replace") as stream:
        try:
            return next((number for number, line in enumerate(stream, 1) if "\ufffd" in line), 1)
        except UnicodeError:  # UTF-16 without its mark
            return 1
