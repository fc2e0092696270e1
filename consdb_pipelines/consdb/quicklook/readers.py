"""A quicklook file as a stream of Arrow batches. Text files give text: the table decides the types."""

import csv
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress

import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from consdb_pipelines.consdb.quicklook.rejections import Rejections
from consdb_pipelines.errors import BadFileError

FORMATS = ("parquet", "ecsv", "csv")
BATCH_ROWS = 4096
PARQUET_COLUMNS_AT_ONCE = 8
# Real lines are under 5 kB. This also bounds what may come before the row of column names.
MAX_LINE_BYTES = 1 << 20
MAX_TITLE_ROWS = 50

_SEPARATORS = {"csv": ",;\t|", "ecsv": " ,"}


@dataclass(frozen=True)
class Rows:
    names: list[str]  # in lower case, one for each column of a batch
    batches: Iterator[pa.RecordBatch]
    decimal_commas: bool = False  # whether a comma inside a number may be its decimal mark


def read_rows(
    stream: pa.NativeFile, file_format: str, known: Collection[str], rejections: Rejections
) -> Rows:
    """`known` are the table's columns. Arrow's errors pass through, also while the batches are read."""
    if not stream.size():
        raise BadFileError("truncated: the file is empty")
    if file_format == "parquet":
        source = parquet.ParquetFile(
            stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
        )
        names = [_column_name(name) for name in source.schema_arrow.names]
        return Rows(names, _parquet_batches(source, [name in known for name in names]))
    names, separator, start = _find_column_names(stream.read(MAX_LINE_BYTES), _SEPARATORS[file_format], known)
    stream.seek(start)
    batches = _text_batches(_whole_lines(stream, rejections), len(names), separator, rejections)
    return Rows(names, batches, decimal_commas=separator != ",")


def _column_name(spelling: str) -> str:
    return "_".join(spelling.lower().split())


def _parquet_batches(source: parquet.ParquetFile, wanted: list[bool]) -> Iterator[pa.RecordBatch]:
    """Unwanted columns come as nulls.

    The decoder holds megabytes for each column that it reads, so a few at a time are decoded into a
    temporary file, from which all are read back side by side.
    """
    spellings = source.schema_arrow.names
    columns = list(compress(spellings, wanted))
    with tempfile.NamedTemporaryFile() as spool:
        spans = []
        with pa.OSFile(spool.name, "w") as sink:
            for first in range(0, len(columns), PARQUET_COLUMNS_AT_ONCE):
                group, start = columns[first : first + PARQUET_COLUMNS_AT_ONCE], sink.tell()
                with pa.ipc.new_stream(sink, pa.schema(map(source.schema_arrow.field, group))) as writer:
                    for batch in source.iter_batches(BATCH_ROWS, columns=group, use_threads=False):
                        writer.write_batch(batch.select(group))
                spans.append((start, sink.tell() - start))
        with pa.OSFile(spool.name) as decoded:
            for groups in zip(
                *(pa.ipc.open_stream(decoded.get_stream(*span)) for span in spans), strict=True
            ):
                arrays = (array for batch in groups for array in batch.columns)
                blank = pa.nulls(groups[0].num_rows)
                yield pa.record_batch([next(arrays) if read else blank for read in wanted], names=spellings)


def _find_column_names(head: bytes, separators: str, known: Collection[str]) -> tuple[list[str], str, int]:
    """The names, their separator, and where the rows begin: at the line that names most known columns."""
    best, best_score, end, candidates = None, 0, 0, 0
    for line in head.splitlines(keepends=True):
        end += len(line)
        text = line.decode("utf-8-sig", "replace").rstrip("\r\n")
        if text.startswith("#") or len(text) > csv.field_size_limit():
            continue
        if (candidates := candidates + 1) > MAX_TITLE_ROWS:
            break
        for separator in separators:
            names = [
                _column_name(name)
                for name in next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            ]
            if (score := sum(name in known for name in names)) > best_score:
                best, best_score = (names, separator, end), score
    if not best:
        raise BadFileError(
            "has no row of this table's column names: it is truncated, not UTF-8, or another table's"
        )
    if head[best[2] - 1] not in b"\r\n":
        raise BadFileError("truncated: the file ends within its column names")
    return best


def _whole_lines(stream: pa.NativeFile, rejections: Rejections) -> Iterator[bytes]:
    """Blocks of lines. A last line with no line ending is held back: a number cut short is still a number."""
    unfinished = b""
    while block := stream.read(MAX_LINE_BYTES):
        block = unfinished + block
        end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
        unfinished = block[end:]
        if len(unfinished) > MAX_LINE_BYTES:
            raise BadFileError(f"has a line of more than {MAX_LINE_BYTES:,} bytes")
        if end:
            yield block[:end]
    if not _holds_no_data(last := unfinished.decode(errors="replace")):
        cause = "may be truncated, as the last line has no line ending (add one if it is whole)"
        rejections.add(cause, 1, [f"{last!r:.80}"])


def _text_batches(
    blocks: Iterator[bytes], width: int, separator: str, rejections: Rejections
) -> Iterator[pa.RecordBatch]:
    def reject(row: arrow_csv.InvalidRow) -> str:
        if not _holds_no_data(row.text):
            cause = f"truncated or malformed, without the {width} fields of the column names"
            rejections.add(cause, 1, [f"{row.actual_columns} in {row.text!r:.80}"])
        return "skip"

    positions = [str(position) for position in range(width)]
    options = (
        arrow_csv.ReadOptions(column_names=positions, block_size=8 * MAX_LINE_BYTES, use_threads=False),
        arrow_csv.ParseOptions(delimiter=separator, invalid_row_handler=reject),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(positions, pa.string()), strings_can_be_null=True
        ),
    )
    for block in blocks:
        # Bytes that are not UTF-8 then cost only the rows that hold them.
        text = block.decode(errors="replace").encode()
        yield from arrow_csv.read_csv(pa.py_buffer(text), *options).to_batches()


def _holds_no_data(line: str) -> bool:
    return line.startswith("#") or not line.strip(' \t,;|"\x1a')
