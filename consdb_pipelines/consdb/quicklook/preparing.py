"""From a file's rows to rows that its table will take: known columns, right types, whole keys."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from consdb_pipelines import postgres
from consdb_pipelines.consdb.quicklook.parents import Mask, Parents
from consdb_pipelines.consdb.tables import TableSpec
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.tabular.readers import Rows
from consdb_pipelines.tabular.rejections import Rejections
from consdb_pipelines.tabular.values import convert_column


def column_types(spec: TableSpec, table: postgres.Table) -> dict[str, str]:
    """What a file may hold. That includes the natural key, also where the table has only the id."""
    return dict.fromkeys(spec.natural_key, "int4") | {
        name: column.type for name, column in table.columns.items()
    }


class Preparation:
    """One file's rows on their way to its table. `columns` are those that will be written."""

    def __init__(
        self, rows: Rows, spec: TableSpec, table: postgres.Table, parents: Parents, rejections: Rejections
    ) -> None:
        self._rows, self._parents, self._rejections = rows, parents, rejections
        self._types = column_types(spec, table)
        self._key_names = (spec.id_column, *spec.natural_key)
        self._positions = rows.positions(self._types)
        self._require_key(spec)
        self.unknown_columns = rows.unknown_columns(self._types)
        self.columns = [name for name in table.columns if name in self._key_names or name in self._positions]

    def batches(self) -> Iterator[pa.RecordBatch]:
        return map(self._prepare, self._rows.batches)

    def _require_key(self, spec: TableSpec) -> None:
        names = self._positions
        if spec.id_column not in names and not all(name in names for name in spec.natural_key[1:]):
            raise BadFileError(
                f"has no key: it needs {spec.id_column}, or {' and '.join(spec.natural_key[1:])}"
            )

    def _prepare(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self._note_unnamed_columns(batch)
        cells, faults = {}, []
        filled = np.zeros(batch.num_rows, bool)
        for name, position in self._positions.items():
            converted = convert_column(
                name, batch[position], self._types[name], decimal_commas=self._rows.decimal_commas
            )
            cells[name] = converted.values
            filled |= _mask(converted.values.is_valid())
            if converted.refused.true_count:
                refused = _mask(converted.refused)
                filled |= refused
                faults.append((f"whose {name} is not {converted.expected}", refused, name))
        matches = self._parents.match(cells, batch.num_rows)
        faults += [(cause, rows, "") for cause, rows in matches.faults.items()]

        # Empty rows are no fault. Any other is refused for its first fault only.
        keep = filled
        for cause, faulty, culprit in faults:
            rows = np.flatnonzero(keep & faulty)
            self._rejections.add(cause, len(rows), (self._describe(batch, int(row), culprit) for row in rows))
            keep = keep & ~faulty
        complete = cells | matches.keys
        prepared = pa.record_batch({name: complete[name] for name in self.columns})
        return prepared if keep.all() else prepared.filter(keep)

    def _note_unnamed_columns(self, batch: pa.RecordBatch) -> None:
        """A first column without a name numbers the rows, and an empty one comes from a spreadsheet."""
        for position, name in enumerate(self._rows.names):
            label = f"number {position + 1}, which has no name"
            if (
                position
                and not name
                and batch[position].null_count < len(batch)
                and label not in self.unknown_columns
            ):
                self.unknown_columns.append(label)

    def _describe(self, batch: pa.RecordBatch, row: int, culprit: str) -> str:
        """The row as the file spells it: by its keys, or else by its first cell."""
        cells = {name: batch[position][row].as_py() for name, position in self._positions.items()}
        present = [name for name, cell in cells.items() if cell is not None]
        shown = [name for name in present if name in self._key_names or name == culprit] or present[:1]
        return " ".join(f"{name}={cells[name]!s:.40}" for name in shown)


def _mask(flags: pa.Array) -> Mask:
    return np.asarray(flags.to_numpy(zero_copy_only=False))
