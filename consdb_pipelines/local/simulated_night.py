"""A simulated night of ConsDB input: headers and quicklook files, whole until a fault is planted."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from consdb_pipelines.consdb.headers.locating import path_of
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.instruments import IMAGING, LATISS, MEASURED, SCIENCE, Instrument
from consdb_pipelines.consdb.tables import (
    CCDEXPOSURE_QUICKLOOK,
    CCDVISIT1_QUICKLOOK,
    EXPOSURE_QUICKLOOK,
    QUICKLOOK_TABLES,
    VISIT1_QUICKLOOK,
    TableSpec,
)
from consdb_pipelines.local.simulated_headers import header_text, primary_cards

Key = tuple[int, ...]  # seq_num, and the detector where the table has one

# The mean and spread of some of each table's columns.
_MEASUREMENTS: dict[TableSpec, dict[str, tuple[float, float]]] = {
    EXPOSURE_QUICKLOOK: {"mount_jitter_rms": (0.02, 0.003), "mount_motion_image_degradation": (0.03, 0.004)},
    VISIT1_QUICKLOOK: {"astrom_sky_rotation": (180, 30), "zero_point_median": (32, 0.05)},
    CCDEXPOSURE_QUICKLOOK: {"postisr_pixel_median": (900, 40)},
    CCDVISIT1_QUICKLOOK: {"psf_sigma": (2.1, 0.1), "zero_point": (32, 0.05), "sky_bg": (900, 40)},
}


class SimulatedNight:
    """Exposures are numbered from 1. Change `rows` before writing to plant quicklook faults."""

    def __init__(
        self, directory: Path, instrument: Instrument, day_obs: int, img_types: Sequence[str]
    ) -> None:
        self.instrument, self.day_obs = instrument, day_obs
        self.header_root, self.quicklook_root = directory / "headers", directory / "quicklook"
        self.quicklook_folder = self.quicklook_root / instrument.name / str(day_obs)
        self.img_types = dict(enumerate(img_types, start=1))
        self.rows: dict[TableSpec, set[Key]] = {spec: set() for spec in QUICKLOOK_TABLES}
        for seq_num, img_type in self.img_types.items():
            if img_type not in ("bias", "flat"):
                self.rows[EXPOSURE_QUICKLOOK].add((seq_num,))
            self.rows[VISIT1_QUICKLOOK].add((seq_num,))
            reduced = {0} if instrument is LATISS else SCIENCE if img_type == "cwfs" else IMAGING
            self.rows[CCDEXPOSURE_QUICKLOOK] |= {(seq_num, detector) for detector in reduced}
            if img_type in ("science", "acq"):
                measured = {0} if instrument is LATISS else MEASURED
                self.rows[CCDVISIT1_QUICKLOOK] |= {(seq_num, detector) for detector in measured}

    def name(self, seq_num: int) -> ExposureName:
        return ExposureName(self.instrument.camera_code, "O", self.day_obs, seq_num)

    def write(self) -> None:
        for seq_num in self.img_types:
            self.write_header(seq_num)
        for spec, keys in self.rows.items():
            self.write_quicklook(spec, keys)

    def write_header(self, seq_num: int, *, without: Collection[int] = (), **cards: object) -> Path:
        name = self.name(seq_num)
        path = self.header_root / path_of(self.instrument, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        primary = primary_cards(self.instrument, name, self.img_types[seq_num]) | cards
        path.write_text(header_text(self.instrument, primary, without))
        return path

    def write_quicklook(self, spec: TableSpec, keys: Collection[Key], part: str = "") -> Path:
        """Per-detector tables are written as Parquet, the others as CSV."""
        ordered = sorted(keys)
        rng = np.random.default_rng([self.day_obs, len(ordered)])
        columns = {name: [key[place] for key in ordered] for place, name in enumerate(spec.natural_key[1:])}
        values = {name: rng.normal(*shape, len(ordered)) for name, shape in _MEASUREMENTS[spec].items()}
        if self.instrument is LATISS:
            # With one detector, it has no medians.
            values = {
                name.removesuffix("_median") if spec is VISIT1_QUICKLOOK else name: cells
                for name, cells in values.items()
            }
        extension, write = (
            ("parquet", parquet.write_table) if "detector" in columns else ("csv", csv.write_csv)
        )
        path = self.quicklook_folder / ".".join(filter(None, (spec.name, part, extension)))
        path.parent.mkdir(parents=True, exist_ok=True)
        write(pa.table(columns | values), path)
        return path
