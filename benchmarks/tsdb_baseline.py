"""The yardstick for the TSDB: each file opened once with astropy, and batched upserts.

It shares the catalogue and the conversions with the product, so that it must store the same cells.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from astropy.io import fits
from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.kpf import base_row, catalogue
from consdb_pipelines.kpf.extraction import Extractor
from consdb_pipelines.kpf.fits.contents import Contents, Hdu, Wanted
from consdb_pipelines.kpf.levels import LEVELS, Level
from consdb_pipelines.kpf.settings import Roots
from consdb_pipelines.staging import column_list


def ingest(connection: postgres.Connection, roots: Roots, datecode: int) -> None:
    specs = catalogue.tables()
    extractors = {level: Extractor([spec for spec in specs if spec.level is level]) for level in LEVELS}
    rows = defaultdict(list)
    for raw in sorted((roots[Level.L0] / str(datecode)).iterdir()):
        paths = {level: roots[level] / str(datecode) / level.file_name(raw.stem) for level in LEVELS}
        readings = {
            level: extractors[level].read(path, _read) for level, path in paths.items() if path.exists()
        }
        base = base_row.base_values(raw.stem, base_row.identify(readings[Level.L0]), readings, "now")
        rows[catalogue.BASE].append([raw.stem, *(base[keyword.name] for keyword in specs[0].keywords)])
        for reading in readings.values():
            for table, row in reading.rows.items():
                rows[table].append([raw.stem, *row])
    with connection.transaction():
        for spec in specs:
            statement = sql.SQL(
                'INSERT INTO {0} ({1}) VALUES ({2}) ON CONFLICT ("ObsID") DO UPDATE SET ({1}) = ({3})'
            ).format(
                sql.Identifier(spec.name),
                column_list(spec.columns),
                sql.SQL(", ").join(sql.Placeholder() * len(spec.columns)),
                column_list(spec.columns, "excluded"),
            )
            connection.cursor().executemany(statement, rows[spec.name])


def _read(path: Path, wanted: Sequence[Wanted]) -> Contents:
    """astropy loads lazily, so this reads no HDU after the last that is wanted."""
    found = {}
    with fits.open(path) as hdus:
        for part in wanted:
            hdu = hdus[part.extension]
            header = hdu.header
            found[part.extension] = Hdu(
                {name: header.get(name) for name in part.cards},
                {name: hdu.data[name].tolist() for name in part.columns},
            )
    return found
