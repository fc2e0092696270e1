"""A selection as CSV, or as a table for a terminal."""

import csv
import re
from itertools import chain
from typing import TextIO

from consdb_pipelines.kpf.selection import Selection
from consdb_pipelines.wording import one_line

# A signed number or angle, such as DEC, can do no harm, and must reach other programs unchanged.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d:.]*\Z))|[\t\r]")


def write_csv(selection: Selection, output: TextIO) -> None:
    writer = csv.writer(output)
    writer.writerow(column.name for column in selection.columns)
    for page in selection.pages():
        writer.writerows([_inert(cell) if type(cell) is str else cell for cell in row] for row in page)


def _inert(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def write_table(selection: Selection, output: TextIO) -> None:
    """The first page of rows sets the widths."""
    titles = [
        f"{column.name} [{column.unit}]" if column.unit else column.name for column in selection.columns
    ]
    pages = ([[_shown(cell) for cell in row] for row in page] for page in selection.pages())
    first = [titles, *next(pages, [])]
    widths = [max(map(len, cells)) for cells in zip(*first, strict=True)]
    for row in chain(first, chain.from_iterable(pages)):
        print("  ".join(map(str.ljust, row, widths)).rstrip(), file=output)


def _shown(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return text if text.isprintable() else one_line(text)
