"""Blocks for the terminal, and as Markdown, LaTeX, CSV and HTML."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from rich import box
from rich import table as rich_table
from rich.console import Console

from sweep.reports.blocks import Block, Table
from sweep.tables.writing import inert

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after a row's end, these would be read as its options
)


def show(blocks: Sequence[Block], console: Console) -> None:
    for table in _tables(blocks):
        console.print(table.title, style="bold")
        if table.rows:
            console.print(grid_of(table))
        console.print(f"{table.note}\n" if table.note else "")


def grid_of(table: Table) -> rich_table.Table:
    grid = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for place, heading in enumerate(table.header):
        grid.add_column(heading, justify="left" if place < table.words else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*row)
    return grid


def markdown(title: str, blocks: Sequence[Block]) -> str:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*\[\]<>|&$~#]|\b_|_\b)", r"\\\1", _one_line(cell))

    parts = [f"# {text(title)}"]
    for table in _tables(blocks):
        rule = ["---" if place < table.words else "--:" for place in range(len(table.header))]
        rows = [map(text, table.header), rule, *(map(text, row) for row in table.rows)]
        parts += [
            f"## {text(table.title)}",
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
            text(table.note),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def latex(title: str, blocks: Sequence[Block]) -> str:
    def text(cell: str) -> str:
        return _one_line(cell).translate(_LATEX)

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in _tables(blocks):
        header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
        columns = "l" * table.words + "r" * (len(table.header) - table.words)
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{text(f'{title}. {table.title}. {table.note}')}}}",
        ]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        lines += [r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def delimited(title: str, blocks: Sequence[Block]) -> str:
    """All tables in one, told apart by the first column."""
    rows = [
        {"table": table.title, **row}
        for table in _tables(blocks)
        for row in table.data or [dict(zip(table.header, cells, strict=True)) for cells in table.rows]
    ]
    columns, text = list(dict.fromkeys(name for row in rows for name in row)), io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in [columns, *(map(row.get, columns) for row in rows)])
    return text.getvalue()


def html(title: str, blocks: Sequence[Block]) -> str:
    from jinja2 import Environment

    from sweep.reports.figures import inline_svg

    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(page).render(title=title, blocks=blocks, svg=inline_svg)


FORMATS: dict[str, Callable[[str, Sequence[Block]], str]] = {
    "md": markdown,
    "tex": latex,
    "csv": delimited,
    "html": html,
}


def file_content(suffix: str, title: str, blocks: Sequence[Block]) -> bytes:
    """Without a byte-order mark, Excel takes UTF-8 for a Windows code page."""
    return FORMATS[suffix](title, blocks).encode("utf-8-sig" if suffix == "csv" else "utf-8", "replace")


def _tables(blocks: Sequence[Block]) -> list[Table]:
    return [block for block in blocks if isinstance(block, Table)]


def _one_line(text: str) -> str:
    return " ".join(text.split())
