"""A KPF observation with every keyword of the catalogue, and the HDUs of real files in their order."""

import math
import random
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

from consdb_pipelines.kpf import catalogue
from consdb_pipelines.kpf.base_row import EXPECTED_PRODUCTS
from consdb_pipelines.kpf.catalogue import Keyword, Origin
from consdb_pipelines.kpf.levels import LEVELS, Level
from consdb_pipelines.kpf.settings import Roots
from consdb_pipelines.local import simulated_kpf_fits as fits
from consdb_pipelines.local.simulated_kpf_fits import Hdu

# IMTYPE, OCTAGON, FIUMODE, TARGNAME and a typical signal-to-noise ratio.
_SOURCES = {
    "Bias": ("Bias", "Home", "Calibration", "", 0),
    "Dark": ("Dark", "Home", "Calibration", "", 1),
    "Flat": ("Flatlamp", "BrdbandFiber", "Calibration", "", 900),
    "LFC": ("Arclamp", "LFCFiber", "Calibration", "", 550),
    "Etalon": ("Arclamp", "EtalonFiber", "Calibration", "", 420),
    "ThAr": ("Arclamp", "Th_daily", "Calibration", "", 150),
    "Sun": ("Object", "EtalonFiber", "Calibration", "Sun", 700),
    "Star": ("Object", "EtalonFiber", "Observing", "10700", 280),
}
# Real headers also hold cards that the TSDB does not keep.
_OTHER_CARDS = {Level.L0: fits.filler("RAW", 310), Level.D2: fits.filler("IMG", 12)}
_ORDERS = {"GREEN": 35, "RED": 32}
_TELEMETRY_FORMS = {"keyword": "35A", "average": "11A", "stddev": "11A", "min": "8A", "max": "8A"}
_TELEMETRY_FORMS |= {"units": "14A", "description": "67A"}
_UNUSED_RV_COLUMNS = {f"other{number}": "D" if number < 4 else "15A" for number in range(9)}


def roots_under(data_root: Path) -> Roots:
    return {level: data_root / level for level in LEVELS}


class SimulatedObservation:
    """Change `cards`, `sensors` or `orders` before writing. `cards` is by level and extension."""

    def __init__(
        self, roots: Roots, start: datetime, source: str = "Star", *, full_size: bool = False
    ) -> None:
        seconds = start.hour * 3600 + start.minute * 60 + start.second
        self.obs_id = f"KP.{start:%Y%m%d}.{seconds:05d}.{start.microsecond // 10_000:02d}"
        self.levels = (Level.L0, *EXPECTED_PRODUCTS[source])
        self._roots, self._start, self._full_size = roots, start, full_size
        self._random = random.Random(self.obs_id)
        self.cards: dict[tuple[Level, str], dict[str, object]] = {}
        self.sensors: dict[str, object] = {}
        self.orders: dict[str, list[float]] = {}
        for spec in catalogue.tables():
            for keyword in spec.keywords:
                if spec.origin is Origin.CARDS and spec.level:
                    header = self.cards.setdefault((spec.level, spec.extension), {})
                    header[keyword.name_in_file] = self._invent(keyword)
                elif spec.origin is Origin.SENSORS:
                    drift = 0.01 * math.sin(seconds / 13_750) + self._random.gauss(0, 0.0005)
                    self.sensors[keyword.name_in_file] = round(14.3 + drift, 4)
                elif spec.origin is Origin.ORDERS:
                    self.orders.setdefault(keyword.name_in_file, []).append(self._random.gauss(0, 1))
        self._describe(source)

    def primary(self, level: Level) -> dict[str, object]:
        """The cards that this level adds to those of the one before."""
        return self.cards[level, "PRIMARY"]

    def path(self, level: Level) -> Path:
        return self._roots[level] / self.obs_id[3:11] / level.file_name(self.obs_id)

    def write(self, levels: Iterable[Level] | None = None) -> "SimulatedObservation":
        for level in self.levels if levels is None else levels:
            fits.write(self.path(level), self.hdus(level))
        return self

    def hdus(self, level: Level) -> list[Hdu]:
        inherited: dict[str, object] = {}
        others = []
        for earlier in LEVELS[: LEVELS.index(level) + 1]:
            inherited |= self.primary(earlier)
            others += _OTHER_CARDS.get(earlier, [])
        first, telemetry = fits.primary([*others, *fits.cards(inherited)]), self._telemetry()
        amplifiers, planes, receipts, meter, guider, spectra = _unread_hdus(self._full_size)
        if level is Level.L0:
            return [first, *amplifiers, *meter, *guider, telemetry]
        if level is Level.D2:
            return [first, *receipts, *planes, *meter, telemetry, fits.table("SOLAR_IRRADIANCE", {}), *guider]
        if level is Level.L1:
            return [first, *receipts, telemetry, *spectra]
        return [first, *receipts, telemetry, *self._velocities(), fits.table("ACTIVITY", {})]

    def _invent(self, keyword: Keyword) -> object:
        if keyword.datatype == "float":
            return self._random.uniform(0, 100)
        if keyword.datatype == "datetime":
            return (self._start + timedelta(seconds=15)).isoformat(timespec="milliseconds")
        return {"int": self._random.randrange(35), "bool": True}.get(keyword.datatype, "simulated")

    def _describe(self, source: str) -> None:
        *labels, signal = _SOURCES[source]
        raw = self.primary(Level.L0)
        raw |= dict(zip(("IMTYPE", "OCTAGON", "FIUMODE", "TARGNAME"), labels, strict=True))
        raw |= {"OBJECT": raw["TARGNAME"] or f"autocal-{source.lower()}", "FFFB": "No", "GAIAMAG": "3.30"}
        raw |= {
            "RA": "01:44:04.08",
            "DEC": "-15:56:14.9",
            "EXPTIME": 30.0,
            "ELAPSED": 30.02,
            "SCISEL": "open",
        }
        for level in LEVELS[1:]:
            self.primary(level)["DRPTAG"] = "v2.11.0"
        masters = f"/data/masters/{self._start:%Y%m%d}/kpf_{self._start:%Y%m%d}_master_WLS_autocal-lfc-all"
        self.primary(Level.L1).update(WLSFILE=f"{masters}-eve_L1.fits", WLSFILE2=f"{masters}-morn_L1.fits")
        self.primary(Level.L1)["SNRSC548"] = signal * self._random.gauss(1, 0.06)
        velocity = -16.6 if source == "Star" else 0.0
        self.primary(Level.L2).update(CCFRV=self._random.gauss(velocity, 0.0005), DRFTCOR=False)

    def _telemetry(self) -> Hdu:
        rows = [(name.encode(), str(value).encode(), *[b"0"] * 5) for name, value in self.sensors.items()]
        return fits.table("TELEMETRY", _TELEMETRY_FORMS, rows)

    def _velocities(self) -> list[Hdu]:
        masks = fits.cards(self.cards[Level.L2, "GREEN_CCF"])
        correlations = [
            fits.image(f"{arm}_CCF{kind}", (804 if self._full_size else 1, orders, 5), more=masks)
            for kind in ("", "_RW")
            for arm, orders in _ORDERS.items()
        ]
        unused = [0.0 if form == "D" else b"" for form in _UNUSED_RV_COLUMNS.values()]
        rows = [(*cells, *unused) for cells in zip(*self.orders.values(), strict=True)]
        forms = dict.fromkeys(self.orders, "D") | _UNUSED_RV_COLUMNS
        return [*correlations, fits.table("RV", forms, rows, fits.cards(self.cards[Level.L2, "RV"]))]


@cache
def _unread_hdus(full_size: bool) -> tuple[list[Hdu], ...]:
    def image(name: str, width: int, height: int, bits: int = -64, cards: int = 5) -> Hdu:
        return fits.image(name, (width, height) if full_size else (2, 2), bits, fits.filler("X", cards))

    def table(name: str, columns: int, rows: int) -> Hdu:
        forms = {f"column{number}": "D" for number in range(columns if full_size else 2)}
        return fits.table(name, forms, rows if full_size else 1)

    calcium = image("CA_HK", 1024, 255, -32, 50)
    amplifiers = [image(f"{arm}_AMP{number}", 2094, 4110, 32) for arm in _ORDERS for number in (1, 2)]
    planes = [image(f"{arm}_{kind}", 4080, 4080) for arm in _ORDERS for kind in ("CCD", "VAR")]
    spectra = []
    for arm, orders in _ORDERS.items():
        for kind in ("FLUX", "VAR", "WAVE"):
            fibres = (f"SCI_{kind}1", f"SCI_{kind}2", f"SCI_{kind}3", f"SKY_{kind}", f"CAL_{kind}")
            spectra += [image(f"{arm}_{fibre}", 4080, orders) for fibre in fibres]
        spectra += [table(f"{arm}_TELLURIC", 0, 0), table(f"{arm}_SKY", 0, 0)]
    spectra += [image(f"CA_HK_{name}", 1024, 6) for name in ("SCI", "SKY", "SCI_WAVE", "SKY_WAVE")]
    return (
        [*amplifiers, calcium],
        [*planes, calcium, image("GUIDECAM", 0, 0)],
        [table("RECEIPT", 10, 5), table("CONFIG", 2, 0)],
        [table("EXPMETER_SCI", 420, 200), table("EXPMETER_SKY", 420, 200)],
        [image("guider_avg", 640, 512, -32, 94), table("guider_cube_origins", 39, 17_000)],
        [*spectra, table("BARY_CORR", 4, 67)],
    )
