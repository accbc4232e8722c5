"""Which columns hold the texts and the labels."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from sweep.tables.cells import folded, is_nested
from sweep.tables.names import LABEL_NAMES, PAIR_NAMES, TEXT_NAMES, is_made_up, key
from sweep.tables.table import Record, Table
from trainables.cleaning import is_blank, text_of
from trainables.errors import InputError
from trainables.rows import Text

Columns = tuple[str, ...]

_MOST_LISTED = 30


def text_columns(table: Table, asked: Columns, expected: Columns = ()) -> Columns:
    """`expected` are those of the training rows: as many are needed, but their names may differ."""
    if len(asked) > 2:
        raise InputError(f"--text-column names one column, or two for a pair, not {len(asked)}.")
    if asked and expected and len(asked) != len(expected):
        needs = "pairs of texts: pass --text-column twice" if len(expected) == 2 else "one --text-column"
        raise InputError(f"The model takes {needs}.")
    return _asked(table, asked, "--text-column") or present(table, expected) or _texts(table, len(expected))


def label_columns(table: Table, asked: Columns, texts: Columns) -> Columns:
    chosen = _asked(table, asked, "--label-column") or _label(table, texts)
    if both := set(chosen) & set(texts):
        raise _choice(table, f"'{both.pop()}' cannot hold both texts and labels", "--label-column")
    return chosen


def present(table: Table, names: Columns) -> Columns:
    """The table's own spelling of these names if it has them all, else nothing."""
    matches = [_matching(table, name) for name in names if not is_made_up(name)]
    has_all = table.has_header and list(map(len, matches)) == [1] * len(names)
    return tuple(match[0] for match in matches) if has_all else ()


def text_reader(table: Table, columns: Columns) -> Callable[[Record], Text | None]:
    """A function that gives a record's text or pair, or None if any of it is blank."""
    positions = [table.columns.index(column) for column in columns]

    def read(record: Record) -> Text | None:
        number, cells = record
        sides = []
        for position in positions:
            if is_nested(cells[position]):
                raise InputError(
                    f"{table.at(number)}: '{table.columns[position]}' holds a list or an object, not a text. "
                    "Pass --text-column with a column of plain texts."
                )
            sides.append(text_of(cells[position]))
        if not all(sides):
            return None
        return sides[0] if len(sides) == 1 else (sides[0], sides[1])

    return read


def _matching(table: Table, name: str) -> list[str]:
    if name in table.columns:
        return [name]
    return [column for column in table.columns if key(column) == key(name)]


def _asked(table: Table, names: Columns, option: str) -> Columns:
    chosen = []
    for name in names:
        matches = _matching(table, name)
        if not matches and name.isdecimal() and 1 <= int(name) <= len(table.columns):
            matches = [table.columns[int(name) - 1]]
        if len(matches) != 1:
            raise _choice(table, f"{'several columns are' if matches else 'no column is'} '{name}'", option)
        if matches[0] in chosen:
            raise _choice(table, f"'{matches[0]}' is given twice", option)
        chosen += matches
    return tuple(chosen)


def _texts(table: Table, count: int) -> Columns:
    """`count` is 0 where either a text or a pair will do."""
    if count != 1:
        pairs = [pair for names in PAIR_NAMES if (pair := present(table, names))]
        if len(pairs) == 1:
            return pairs[0]
    prose = [column for column in table.columns if _is_prose(_values(table, column), len(table.head))]
    if count == 2:
        if len(prose) == 2:
            return tuple(prose)
        raise _choice(table, "cannot tell which two columns hold the pairs of texts", "--text-column twice")
    others = [column for column in table.columns if key(column) not in LABEL_NAMES[0]]
    wordy = [column for column in others if _is_wordy(_values(table, column))]
    found = (
        _called(others, TEXT_NAMES[0])
        or _called(prose or wordy or others, TEXT_NAMES[1])
        or [column for column in prose if column in others]
        or wordy
        or (others if len(table.columns) == 1 else [])
    )
    if len(found) != 1:
        option = "--text-column" if count else "--text-column (twice for a pair)"
        raise _choice(table, "cannot tell which column holds the texts", option)
    return tuple(found)


def _label(table: Table, texts: Columns) -> Columns:
    others = [column for column in table.columns if column not in texts]
    filled = [column for column in others if _values(table, column)]
    categorical = [column for column in filled if _is_categorical(_values(table, column))]
    named = _called(others, LABEL_NAMES[0]) or _called(filled, LABEL_NAMES[1])
    if any(len(_values(table, column)) < len(table.head) / 2 for column in named):  # such as a tracker's tags
        named += [column for column in categorical if column not in named]
    found = named or categorical or filled
    if len(found) != 1:
        cause = "cannot tell which column holds the labels" if found else "found no column of labels"
        raise _choice(table, cause, "--label-column (once for each if labels are columns of 0 and 1)")
    return tuple(found)


def _called(columns: Sequence[str], names: set[str]) -> list[str]:
    return [column for column in columns if key(column) in names]


def _values(table: Table, column: str) -> list[Any]:
    position = table.columns.index(column)
    return [cells[position] for cells in table.head if not is_blank(cells[position])]


def _variety(values: list[Any]) -> int:
    return len({folded(text_of(value)) for value in values})


def _is_categorical(values: list[Any]) -> bool:
    return 1 < _variety(values) <= 0.8 * len(values)


def _is_wordy(values: list[Any]) -> bool:
    """Mostly strings of letters, and varied: not numbers, dates or classes."""
    texts = [value for value in values if isinstance(value, str)]
    lettered = sum(sum(map(str.isalpha, text[:100])) > len(text[:100]) / 2 for text in texts)
    return lettered > len(values) / 2 and _variety(values) > len(values) / 2


def _is_prose(values: list[Any], rows: int) -> bool:
    """Wordy, in several words, and in most rows: not names, ids or the odd note."""
    return len(values) >= rows / 2 and _is_wordy(values) and fmean(_words(text_of(v)) for v in values) > 2.2


def _words(text: str) -> float:
    unspaced = sum("\u0e00" <= c <= "\u0eff" or "\u3040" <= c <= "\u9fff" for c in text[:100])  # Thai, CJK
    return len(text.split()) + unspaced / 2


def _choice(table: Table, cause: str, option: str) -> InputError:
    lines = [f"{table.origin} ({table.how}): {cause}. Pass {option} with a name or a number:"]
    for number, column in enumerate(table.columns[:_MOST_LISTED], 1):
        example = " ".join("".join(map(text_of, _values(table, column)[:1])).split())
        lines.append(f"  {number}. {column}: {example[:50] + '...' * (len(example) > 50) or '(empty)'}")
    if len(table.columns) > _MOST_LISTED:
        lines.append(f"  and {len(table.columns) - _MOST_LISTED} more")
    return InputError("\n".join(lines))
