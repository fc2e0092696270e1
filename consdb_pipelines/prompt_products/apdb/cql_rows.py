"""Cassandra's result pages as PostgreSQL's binary COPY rows, without decoding a value.

For numbers, booleans and text, both write a cell as a 4-byte length (-1 for null) and the same
bytes. A COPY row only adds a 2-byte count of cells, so the work is to find where each row ends.
"""

import re
from collections.abc import Sequence
from io import BytesIO
from typing import Any

from cassandra.protocol import ProtocolHandler, ResultMessage, read_int

from consdb_pipelines.errors import CannotRunError

POSTGRES_TYPES = {
    "bigint": "int8",
    "int": "int4",
    "smallint": "int2",
    "double": "float8",
    "float": "float4",
    "boolean": "bool",
    "text": "text",
}
_WIDTHS = {"bigint": 8, "int": 4, "smallint": 2, "double": 8, "float": 4, "boolean": 1}
_CELL = rb"(?:\0\0\0%s|\xff\xff\xff\xff)"
_SHORT_TEXT = _CELL % (b"(?:%s)" % b"|".join(rb"\x%02x[^\0]{%d}+" % (size, size) for size in range(64)))


class _UndecodedResult(ResultMessage):  # type: ignore[misc]
    def recv_results_rows(self, body: BytesIO, version: int, user_types: Any, *_: Any) -> None:
        self.recv_results_metadata(body, user_types)
        self.parsed_rows = [(read_int(body), body.read())]


class UndecodedPages(ProtocolHandler):  # type: ignore[misc]
    """Makes each page of a result one row: the number of its real rows, and their bytes."""

    message_types_by_opcode = ProtocolHandler.message_types_by_opcode | {
        ResultMessage.opcode: _UndecodedResult
    }


class RowSplitter:
    def __init__(self, cql_types: Sequence[str]) -> None:
        """Text columns must come last."""
        self._texts = cql_types.count("text")
        widths = [_WIDTHS[kind] for kind in cql_types[: len(cql_types) - self._texts]]
        fixed = b"".join(_CELL % (rb"\x%02x.{%d}+" % (width, width)) for width in widths)
        self._fixed_cells = re.compile(fixed, re.DOTALL).match
        self._usual_rows = re.compile(fixed + _SHORT_TEXT * self._texts, re.DOTALL).findall
        self._cell_count = len(cql_types).to_bytes(2)

    def split(self, count: int, page: bytes) -> list[bytes]:
        # Matches that leave no byte out can only be the page's rows.
        if sum(map(len, rows := self._usual_rows(page))) == len(page):
            return [self._cell_count + row for row in rows]
        return self._split_text_by_text(count, page)

    def _split_text_by_text(self, count: int, page: bytes) -> list[bytes]:
        rows, start = [], 0
        for _ in range(count):
            if not (fixed := self._fixed_cells(page, start)):
                raise CannotRunError("Cassandra sent a number of the wrong width, such as an empty one")
            end = fixed.end()
            row = self._cell_count + page[start:end]
            for _ in range(self._texts):
                start, end = end, end + 4 + max(0, int.from_bytes(page[end : end + 4], signed=True))
                row += (
                    _escaped(page[start + 4 : end]) if page.find(0, start + 4, end) > 0 else page[start:end]
                )
            rows.append(row)
            start = end
        return rows


def _escaped(text: bytes) -> bytes:
    """PostgreSQL cannot hold NUL, even in quarantine. Spelt out, it is too long for any DIA column."""
    spelt_out = text.replace(b"\0", b"<NUL byte>")
    return len(spelt_out).to_bytes(4) + spelt_out
