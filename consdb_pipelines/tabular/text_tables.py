"""CSV and ECSV files as people save them. One line is one row, so a bad line never costs another."""

import csv
import re
from collections.abc import Collection, Iterator

import pyarrow as pa
from pyarrow import csv as arrow_csv

from consdb_pipelines.errors import BadFileError
from consdb_pipelines.tabular.rejections import Rejections

SEPARATORS = {"csv": ",;\t|", "ecsv": " ,"}
# Real lines are under 5 kB. This also bounds what may come before the row of column names.
MAX_LINE_BYTES = 1 << 20

# Every key's name has one of these letters, and no number or spelling of NULL has.
_KEY_LETTERS = (b"d", b"D", b"q", b"Q")
# A cell such as 1,5 or 0,125. One like 1,234 could also be thousands, and proves nothing.
_DECIMAL_COMMA = re.compile(
    rb'[;\t|][ "]*[+-]?(?![1-9]\d{0,2},\d{3}[ "]*[;\t|\r\n])\d*,\d+([eE][+-]?\d+)?[ "]*[;\t|\r\n]'
)


def column_name(spelling: str) -> str:
    return "_".join(spelling.lower().split())


class TextTable:
    def __init__(
        self, stream: pa.NativeFile, separators: str, keys: Collection[str], rejections: Rejections
    ) -> None:
        """The column names are the first line that has one of `keys`. Earlier lines are titles."""
        self._stream, self._separators, self._keys, self._rejections = stream, separators, keys, rejections
        head, start = stream.read(MAX_LINE_BYTES), 0
        for line in head.splitlines(keepends=True):
            start += len(line)
            if found := self._as_column_names(line):
                break
        else:
            raise BadFileError(
                f"has no row of column names with {' or '.join(keys)}: "
                "it lacks a key, is truncated, or is not UTF-8"
            )
        if not line.endswith((b"\r", b"\n")):
            raise BadFileError("truncated: the file ends within its column names")
        self.names, self._separator = found
        self.has_decimal_commas = self._separator != "," and bool(_DECIMAL_COMMA.search(head, start))
        stream.seek(start)

    def batches(self) -> Iterator[pa.RecordBatch]:
        positions = [str(position) for position in range(len(self.names))]
        options = (
            arrow_csv.ReadOptions(column_names=positions, block_size=8 * MAX_LINE_BYTES, use_threads=False),
            arrow_csv.ParseOptions(delimiter=self._separator, invalid_row_handler=self._reject_ragged),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()), strings_can_be_null=True
            ),
        )
        for block in self._whole_lines():
            if self._separator == " " or any(mark in block for mark in (b"#", b'"', *_KEY_LETTERS)):
                block = b"\n".join(self._rows_among(block.splitlines())) + b"\n"
            # Bytes that are not UTF-8 then cost only the rows that hold them.
            text = block.decode(errors="replace").encode()
            yield from arrow_csv.read_csv(pa.py_buffer(text), *options).to_batches()

    def _as_column_names(self, line: bytes) -> tuple[list[str], str] | None:
        if not any(letter in line for letter in _KEY_LETTERS) or len(line) > csv.field_size_limit():
            return None
        text = line.decode("utf-8-sig", "replace").strip("\r\n")
        for separator in "" if text.startswith("#") else self._separators:
            fields = next(csv.reader([text.strip(" ")], delimiter=separator, skipinitialspace=True))
            names = [column_name(field) for field in fields]
            if any(key in names for key in self._keys):
                return names, separator
        return None

    def _whole_lines(self) -> Iterator[bytes]:
        """Blocks of them. A last line with no ending is held back: a number cut short is still a number."""
        unfinished = b""
        while block := self._stream.read(MAX_LINE_BYTES):
            block = unfinished + block
            end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
            unfinished = block[end:]
            if len(unfinished) > MAX_LINE_BYTES:
                raise BadFileError(f"has a line of more than {MAX_LINE_BYTES:,} bytes")
            if end:
                yield block[:end]
        self._reject(
            unfinished, "may be truncated, as the last line has no line ending (add one if it is whole)"
        )

    def _rows_among(self, lines: list[bytes]) -> Iterator[bytes]:
        for line in lines:
            if line.lstrip().startswith(b"#"):
                continue
            if line.count(b'"') % 2:
                self._reject(line, "with a quote that is not closed")
            elif not (found := self._as_column_names(line)):
                yield b" ".join(line.split()) if self._separator == " " else line
            elif found[0] != self.names:
                raise BadFileError(
                    "has a second, different row of column names: give each table a file of its own"
                )

    def _reject_ragged(self, row: arrow_csv.InvalidRow) -> str:
        cause = f"truncated or malformed, without the {len(self.names)} fields of the column names"
        self._reject(row.text.encode(), cause)
        return "skip"

    def _reject(self, line: bytes, cause: str) -> None:
        if line.strip(b' \t,;|"\x1a') and not line.startswith(b"#"):
            self._rejections.add(cause, 1, [f"{line.decode(errors='replace')!r:.80}"])
