"""Which separator and quote mark a delimited file uses."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from sweep.tables.cells import all_blank
from sweep.tables.header import named_header
from sweep.tables.table import Hints, Record
from trainables.errors import InputError

_SEPARATORS = "\t;|,"  # in a tie, the one that is rarer in prose wins
_LINES_TO_TRY = 200

csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))  # the default is shorter than some documents


class BadQuote(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    escape: str | None = None
    spaced: bool = False  # a space follows each separator

    def split(self, lines: Iterable[str], lenient: bool = False) -> Iterator[Record]:
        """Each record with the line on which it starts. If `lenient`, a broken one is a single cell."""
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.spaced,
            strict=True,
        )
        while True:
            line = reader.line_num + 1
            try:
                yield line, next(reader)
            except StopIteration:
                return
            except csv.Error:
                if not lenient:
                    raise BadQuote(line) from None
                yield line, ["?"]

    def filled_records(self, lines: Iterable[str]) -> list[Record]:
        return [record for record in self.split(lines, lenient=True) if not all_blank(record[1])]

    def describe(self) -> list[str]:
        kind = {",": "CSV", "\t": "TSV"}.get(self.separator, f"CSV with '{self.separator}'")
        quoting = {None: ["quote marks as text"], "'": ["single quotes"]}.get(self.quote, [])
        return [kind, *quoting]


def usual_width(records: list[Record]) -> int:
    """The commonest number of fields in the records that have several."""
    widths = Counter(len(cells) for _, cells in records if len(cells) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def find_dialect(lines: list[str], hints: Hints, origin: str, is_txt: bool) -> Dialect | None:
    """None for a file of one column."""
    lines = lines[:_LINES_TO_TRY]
    declared = declared_separator(lines)
    candidates = [
        dialect
        for separator in declared or _SEPARATORS
        if any(separator in line for line in lines)
        for dialect in _variants(separator, lines)
    ]
    if not candidates:
        return None
    fits = {dialect: _fit(dialect, lines[bool(declared) :], hints) for dialect in candidates}
    best = max(fits, key=fits.__getitem__)
    is_named, evenness = fits[best]
    if declared or (is_named and not is_txt):
        return best
    first = next((line for line in lines if line.strip()), "")
    if not is_named and named_header([(1, [first])], hints):
        return None
    if hints.labelled:
        return best
    if best.separator == "\t":
        return best if sum("\t" in line for line in lines) > len(lines) / 2 else None
    if is_txt:
        return best if is_named and evenness == 1 else None
    return None if not evenness or _is_prose(best, lines, evenness, hints, origin) else best


def declared_separator(lines: list[str]) -> str | None:
    """From the first line that Excel understands, `sep=;`."""
    match = re.fullmatch(r'"?sep=([^"\r\n])"?[,;\s]*', lines[0], re.IGNORECASE) if lines else None
    return match[1] if match else None


def is_one_quoted_column(lines: Iterable[str]) -> bool:
    with suppress(BadQuote):
        return all(len(cells) <= 1 for _, cells in Dialect(",").split(lines))
    return False


def _variants(separator: str, lines: list[str]) -> list[Dialect]:
    """The ways to read with this separator, the likeliest first."""

    def share(pattern: str) -> float:
        compiled = re.compile(pattern.replace("SEP", re.escape(separator)))
        return sum(compiled.search(line) is not None for line in lines) / len(lines)

    double, single = (share(f"(^|SEP ?){mark}.*{mark}(SEP|\\r?$)") for mark in "\"'")
    # Single quotes need evidence, or they would explain away a double quote that is never closed.
    quotes = '"' if single <= double else "'\"" if single > 0.5 else "\"'"
    if separator == "\t":  # where a misfit means that nothing is quoted, as reading the whole file will show
        quotes = quotes[0]
    spacings = (True, False) if share("SEP ") > 0.5 > share(r"SEP\S") else (False, True)
    dialects = [Dialect(separator, quote, spaced=spaced) for quote in quotes for spaced in spacings]
    if share(r"\\[\"']"):
        dialects.append(replace(dialects[0], escape="\\"))
    return dialects


def _fit(dialect: Dialect, lines: list[str], hints: Hints) -> tuple[bool, float]:
    """Whether a header with known names shows, and the share of records that have the usual width."""
    records = dialect.filled_records(lines)
    width = usual_width(records)
    if width == 1:
        return False, 0.0
    header = named_header(records[:50], hints)
    even = sum(len(cells) == width for _, cells in records) / len(records)
    return header is not None and len(header[1]) > 1, even


def _is_prose(dialect: Dialect, lines: list[str], evenness: float, hints: Hints, origin: str) -> bool:
    """Whether the separators are the punctuation of one text a line, which a space follows."""
    records = replace(dialect, spaced=False).filled_records(lines)
    tight = sum(any(not cell.startswith(" ") for cell in cells[1:]) for _, cells in records)
    if tight > len(records) / 2:
        return False
    if evenness < 1 or len(records) < 5:
        return True
    if any(name.isdecimal() for name in hints.names):
        return False
    raise InputError(
        f"{origin}: every line has as many '{dialect.separator}' as line {records[0][0]}, so it may be a "
        "table or one text a line. Pass --text-column for a table; otherwise end the file's name in .txt."
    )
