"""A quicklook file as a stream of Arrow batches. Text files give text: the table decides the types."""

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress

import pyarrow as pa
from pyarrow import parquet

from consdb_pipelines.consdb.quicklook.rejections import Rejections
from consdb_pipelines.consdb.quicklook.text_tables import SEPARATORS, TextTable, column_name
from consdb_pipelines.errors import BadFileError

FORMATS = ("parquet", *SEPARATORS)
BATCH_ROWS = 4096
PARQUET_COLUMNS_AT_ONCE = 8


@dataclass(frozen=True)
class Rows:
    names: list[str]  # in lower case, one for each column of a batch
    batches: Iterator[pa.RecordBatch]
    decimal_commas: bool = False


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
