"""Keywords of the TSDB as a DataFrame or a Parquet file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from consdb_pipelines import postgres
from consdb_pipelines.kpf import settings
from consdb_pipelines.kpf.selection import Filters, Selection

_ARROW_TYPES = {"float": pa.float64(), "int": pa.int32(), "bool": pa.bool_(), "datetime": pa.timestamp("us")}


def query(keywords: Sequence[str], **filters: Any) -> Any:
    """A pandas DataFrame of ObsID and the keywords, from the TSDB that the environment names.

    `filters` are the fields of `Filters`. The frame's `attrs["units"]` has each column's unit.
    """
    import pandas as pd

    with postgres.connect(settings.database()) as connection:
        selection = Selection(connection, keywords, Filters(**filters))
        table = arrow_table(selection)
    # Without these, one NULL would turn flags into objects and counts into floats.
    frame = table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype(), pa.int32(): pd.Int32Dtype()}.get)
    frame.attrs["units"] = {column.name: column.unit for column in selection.columns}
    return frame


def arrow_table(selection: Selection) -> pa.Table:
    return pa.Table.from_batches(_batches(selection), _schema(selection))


def write_parquet(selection: Selection, path: Path) -> None:
    with pq.ParquetWriter(path, _schema(selection)) as writer:
        for batch in _batches(selection):
            writer.write_batch(batch)


def _schema(selection: Selection) -> pa.Schema:
    return pa.schema(
        pa.field(column.name, _ARROW_TYPES.get(column.datatype, pa.string()), metadata={"unit": column.unit})
        for column in selection.columns
    )


def _batches(selection: Selection) -> Iterator[pa.RecordBatch]:
    schema = _schema(selection)
    for page in selection.pages():
        yield pa.record_batch(list(zip(*page, strict=True)), schema=schema)
