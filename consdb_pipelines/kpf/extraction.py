"""One file's rows, for each table that the catalogue fills from its level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from consdb_pipelines.kpf import values
from consdb_pipelines.kpf.catalogue import Keyword, Origin, TableSpec
from consdb_pipelines.kpf.fits import fast
from consdb_pipelines.kpf.fits.contents import Contents, Garbled, Hdu, Wanted
from consdb_pipelines.wording import one_line

FitsReader: TypeAlias = Callable[[Path, Sequence[Wanted]], Contents]

SENSOR_COLUMNS = ("keyword", "average")
NO_READING = -999.0
_NOTHING = Hdu()
_NEEDS_NO_CONVERSION = {"float": float, "bool": bool}


@dataclass
class Reading:
    """Rows by table, without the ObsID, and the causes of the cells that were left NULL."""

    contents: Contents
    rows: dict[str, list[object]] = field(default_factory=dict)
    bad_values: list[str] = field(default_factory=list)

    def convert(self, name: str, value: object, converter: Callable[[object], object]) -> object:
        try:
            return converter(value)
        except ValueError as error:
            shown = one_line(value.text if isinstance(value, Garbled) else repr(value))
            self.bad_values.append(f"{name} = {shown:.80} {error}")
            return None


class Extractor:
    """With `inherited`, some of the tables are those of an earlier level, whose cards this one repeats."""

    def __init__(self, tables: Sequence[TableSpec], inherited: Sequence[TableSpec] = ()) -> None:
        self._fillers = [_Filler(spec, inherited=spec in inherited) for spec in (*tables, *inherited)]
        extensions = dict.fromkeys(filler.spec.extension for filler in self._fillers)
        self.wanted = [self._wanted(extension) for extension in extensions]

    def read(self, path: Path, reader: FitsReader = fast.read) -> Reading:
        reading = Reading(reader(path, self.wanted))
        for filler in self._fillers:
            hdu = reading.contents.get(filler.spec.extension, _NOTHING)
            reading.rows[filler.spec.name] = filler.row(hdu, reading)
        return reading

    def _wanted(self, extension: str) -> Wanted:
        def names(origin: Origin) -> tuple[str, ...]:
            fillers = [f for f in self._fillers if (f.spec.extension, f.spec.origin) == (extension, origin)]
            return tuple(dict.fromkeys(name for filler in fillers for name in filler.names if name))

        has_sensors = bool(names(Origin.SENSORS))
        columns = SENSOR_COLUMNS if has_sensors else names(Origin.ORDERS)
        # In November 2022 the telemetry had no EXTNAME.
        return Wanted(extension, names(Origin.CARDS), columns, or_last_unnamed=has_sensors)


class _Filler:
    def __init__(self, spec: TableSpec, *, inherited: bool) -> None:
        self.spec = spec
        # A renamed card, such as DRPTAG, speaks of the file that it is in.
        self.names = [
            "" if inherited and keyword.name_in_file != keyword.name else self._name_in_file(keyword)
            for keyword in spec.keywords
        ]
        self._converters = [values.CONVERTERS[keyword.datatype] for keyword in spec.keywords]
        self._as_is = [_NEEDS_NO_CONVERSION.get(keyword.datatype) for keyword in spec.keywords]
        self._orders = [int(keyword.name[-2:]) for keyword in spec.keywords if spec.origin is Origin.ORDERS]

    def _name_in_file(self, keyword: Keyword) -> str:
        return keyword.name_in_file.upper() if self.spec.origin is Origin.CARDS else keyword.name_in_file

    def row(self, hdu: Hdu, reading: Reading) -> list[object]:
        row = self._found(hdu)
        for position, (value, as_is) in enumerate(zip(row, self._as_is, strict=True)):
            # Nine cells in ten are floats or flags that need nothing done.
            if (type(value) is not as_is or value != value) and value is not None:
                name = self.spec.keywords[position].name
                row[position] = reading.convert(name, value, self._converters[position])
        if self.spec.origin is Origin.SENSORS:
            return [None if value == NO_READING else value for value in row]
        return row

    def _found(self, hdu: Hdu) -> list[object]:
        if self.spec.origin is Origin.CARDS:
            return list(map(hdu.cards.get, self.names))
        if self.spec.origin is Origin.ORDERS:
            columns = (hdu.columns.get(name, ()) for name in self.names)
            return [
                column[order] if order < len(column) else None
                for column, order in zip(columns, self._orders, strict=True)
            ]
        sensors, averages = (hdu.columns.get(name, ()) for name in SENSOR_COLUMNS)
        readings = dict(zip(map(str, sensors[::-1]), averages[::-1], strict=False))
        return [
            readings[name] if name in readings else readings.get(keyword.name)
            for name, keyword in zip(self.names, self.spec.keywords, strict=True)
        ]
