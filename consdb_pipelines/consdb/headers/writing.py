"""Writing parsed headers. An exposure and its detectors' rows commit together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from psycopg import sql
from psycopg.rows import dict_row

from consdb_pipelines import postgres
from consdb_pipelines.consdb.headers.mapping import ExposureRow, Row
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.outcome import Outcome
from consdb_pipelines.consdb.problems import Problem
from consdb_pipelines.consdb.tables import (
    CCDEXPOSURE,
    CCDEXPOSURE_CAMERA,
    DETECTOR_KEY,
    EXPOSURE,
    EXPOSURE_KEY,
    Layout,
    TableSpec,
)
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.staging import Changes, Merge, Stage

Temperatures = tuple[float | None, float | None]  # the set point, and the measurement


@dataclass(frozen=True)
class ParsedHeader:
    path: str
    name: ExposureName
    exposure: ExposureRow
    sensors: dict[int, Temperatures]  # by detector number


class HeaderWriter:
    def __init__(self, connection: postgres.Connection, layout: Layout, overwrite: bool) -> None:
        self._connection = connection
        self._layout = layout
        # A keyword without a value supplies nothing, so even overwriting erases nothing.
        self._how = Merge.PREFER if overwrite else Merge.FILL

    def write(self, headers: Sequence[ParsedHeader]) -> Outcome:
        """Write them in one transaction. If any is refused, halve the batch until it stands alone."""
        outcome = Outcome()
        try:
            with self._connection.transaction():
                changes = {
                    EXPOSURE.name: self._write_exposures(headers),
                    CCDEXPOSURE.name: self._write_detectors(headers),
                    CCDEXPOSURE_CAMERA.name: self._write_temperatures(headers),
                }
            outcome.changes.update(changes)
        except (BadFileError, *postgres.REFUSED_DATA) as error:
            if len(headers) == 1:
                outcome.problems.append(Problem.of(headers[0].path, f"not loaded: {postgres.explain(error)}"))
            else:
                middle = len(headers) // 2
                outcome.include(self.write(headers[:middle]))
                outcome.include(self.write(headers[middle:]))
        return outcome

    def _write_exposures(self, headers: Sequence[ParsedHeader]) -> Changes:
        table = self._layout.table(EXPOSURE)
        columns = [column for column in headers[0].exposure.complete if column in table.columns]
        stored = self._stored_exposures(headers)
        if len(set(_keys(headers)[1])) < len(headers):
            raise BadFileError("two files claim one seq_num")  # halving the batch parts them
        rows = []
        for header in headers:
            name, exposure = header.name, header.exposure
            old = stored.get(name.seq_num, {})
            if old and (old["exposure_id"], old["controller"]) != (name.exposure_id, name.controller):
                raise BadFileError(
                    f"its exposure_id is {name.exposure_id}, but seq_num {name.seq_num} is already stored "
                    f"as {old['exposure_name']} with exposure_id {old['exposure_id']}"
                )
            rows.append(
                [(exposure.complete if old.get(c) is None else exposure.supplied)[c] for c in columns]
            )
        return self._stage(EXPOSURE, columns, rows).merge(EXPOSURE_KEY, self._how, fixed=["exposure_id"])

    def _stored_exposures(self, headers: Sequence[ParsedHeader]) -> dict[int, Row]:
        postgres.prefer_indexes(self._connection)
        rows = self._connection.cursor(row_factory=dict_row).execute(
            sql.SQL("SELECT * FROM {} WHERE day_obs = %s AND seq_num = ANY(%s)").format(
                self._layout.table(EXPOSURE).identifier
            ),
            _keys(headers),
        )
        return {row["seq_num"]: row for row in rows}

    def _write_detectors(self, headers: Sequence[ParsedHeader]) -> Changes:
        ids = ["ccdexposure_id", "exposure_id"]
        rows = []
        for header in headers:
            name, first_id, exposure_id = (
                header.name,
                header.name.first_ccdexposure_id,
                header.name.exposure_id,
            )
            rows += [(name.day_obs, name.seq_num, n, first_id + n, exposure_id) for n in header.sensors]
        return self._stage(CCDEXPOSURE, [*DETECTOR_KEY, *ids], rows).merge(
            DETECTOR_KEY, Merge.FILL, fixed=ids
        )

    def _write_temperatures(self, headers: Sequence[ParsedHeader]) -> Changes:
        # The stored id is the one to refer to: another writer may have used another encoding.
        stored_ids = self._connection.execute(
            sql.SQL(
                "SELECT seq_num, detector, ccdexposure_id FROM {} WHERE day_obs = %s AND seq_num = ANY(%s)"
            ).format(self._layout.table(CCDEXPOSURE).identifier),
            _keys(headers),
            binary=True,
        ).fetchall()
        day_obs = headers[0].name.day_obs
        sensors = {header.name.seq_num: header.sensors for header in headers}
        columns = [*DETECTOR_KEY, "ccdexposure_id", "temp_set", "ccd_temp"]
        first = 0 if self._layout.has_natural_key(CCDEXPOSURE_CAMERA) else len(DETECTOR_KEY)
        rows = (
            (day_obs, seq_num, detector, stored_id, *temperatures)[first:]
            for seq_num, detector, stored_id in stored_ids
            if (temperatures := sensors[seq_num].get(detector))
        )
        stage = self._stage(CCDEXPOSURE_CAMERA, columns[first:], rows)
        return stage.merge(self._layout.unique_key(CCDEXPOSURE_CAMERA), self._how, fixed=["ccdexposure_id"])

    def _stage(self, spec: TableSpec, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Stage:
        stage = Stage(self._connection, self._layout.table(spec), columns)
        stage.copy_rows(rows)
        return stage


def _keys(headers: Sequence[ParsedHeader]) -> tuple[int, list[int]]:
    """The batch's day_obs and seq_nums."""
    return headers[0].name.day_obs, [header.name.seq_num for header in headers]
