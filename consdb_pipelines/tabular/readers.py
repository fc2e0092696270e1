"""A file as a stream of Arrow batches. Text files give text: the table decides the types."""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import compress

import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from consdb_pipelines.errors import BadFileError
from consdb_pipelines.tabular.rejections import Rejections
from consdb_pipelines.tabular.text_tables import SEPARATORS, TextTable, column_name

FORMATS = ("parquet", *SEPARATORS)
BATCH_ROWS = 4096
PARQUET_COLUMNS_AT_ONCE = 8
# What pandas calls the row numbers that it saves unasked.
_ROW_NUMBERS = ("unnamed:_0", "__index_level_0__")


@dataclass(frozen=True)
class Rows:
    names: list[str]  # in lower case, one for each column of a batch
    batches: Iterator[pa.RecordBatch]
    decimal_commas: bool = False

    def positions(self, known: Collection[str]) -> dict[str, int]:
        """Of the known columns that the file has."""
        found = {name: position for position, name in enumerate(self.names) if name in known}
        if repeated := [name for name in found if self.names.count(name) > 1]:
            raise BadFileError(f"has column {repeated[0]} more than once")
        if masked := [name for name in found if f"{name}.mask" in self.names]:
            raise BadFileError(
                f"keeps the mask of {masked[0]} in a column of its own: write masked cells as blanks"
            )
        return found

    def unknown_columns(self, known: Collection[str]) -> list[str]:
        return [name for name in self.names if name and name not in known and name not in _ROW_NUMBERS]


def as_csv(batches: Iterable[pa.RecordBatch]) -> Iterator[memoryview]:
    """For COPY."""
    for batch in batches:
        sink = pa.BufferOutputStream()
        arrow_csv.write_csv(batch, sink, arrow_csv.WriteOptions(include_header=False))
        yield memoryview(sink.getvalue())


def read_rows(
    stream: pa.NativeFile,
    file_format: str,
    known: Collection[str],
    keys: Collection[str],
    rejections: Rejections,
) -> Rows:
    """`known` are the table's columns, and a file has at least one of `keys`.

    Arrow's errors pass through, also while the batches are read.
    """
    if not stream.size():
        raise BadFileError("truncated: the file is empty")
    if file_format == "parquet":
        source = parquet.ParquetFile(
            stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
        )
        names = [column_name(name) for name in source.schema_arrow.names]
        return Rows(names, _parquet_batches(source, [name in known for name in names]))
    text = TextTable(stream, SEPARATORS[file_format], keys, rejections)
    return Rows(text.names, text.batches(), text.has_decimal_commas)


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
