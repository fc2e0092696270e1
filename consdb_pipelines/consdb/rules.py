"""The consistency rules, as one table. The checks, their descriptions and the alerts derive from it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from consdb_pipelines.consdb.identifiers import plain_exposure_id
from consdb_pipelines.consdb.instruments import (
    GUIDERS,
    IMAGING,
    LATISS,
    LSSTCAM,
    MEASURED,
    SCIENCE,
    Instrument,
)
from consdb_pipelines.consdb.inventory import Exposure
from consdb_pipelines.consdb.tables import (
    CCDEXPOSURE,
    CCDEXPOSURE_QUICKLOOK,
    CCDVISIT1_QUICKLOOK,
    EXPOSURE,
    EXPOSURE_QUICKLOOK,
    VISIT1_QUICKLOOK,
    TableSpec,
)

ON_SKY = {"science", "acq", "cwfs", "focus", "engtest"}
ON_SKY_SCIENCE = {"science", "acq"}
CALIBRATION = {"bias", "flat", "dark"}
NOT_IMAGING = {"indome", "test"}
# The mount analysis writes no row for a shorter LATISS exposure.
LATISS_SHORTEST_ANALYSED_SECONDS = 2

MISSING, FORBIDDEN, MISMATCHED = "missing", "forbidden", "mismatched"


@dataclass(frozen=True)
class Finding:
    detail: str  # it names all of the detectors
    detectors: Iterable[int] = ()


@dataclass(frozen=True)
class Rule:
    name: str
    table: TableSpec
    requirement: str
    remedy: str
    test: Callable[[Instrument, Exposure], Finding | None]
    instruments: tuple[Instrument, ...] = (LSSTCAM,)
    detector_fault: str | None = None  # what is wrong with the detectors that a violation names


def _ccdexposure_completeness(instrument: Instrument, exposure: Exposure) -> Finding | None:
    expected, found = instrument.detectors, exposure.ccdexposure
    if found == expected:
        return None
    faults = {"missing": expected - found, "stray": found - expected}
    named = "; ".join(
        f"{kind} {instrument.describe_detectors(which)}" for kind, which in faults.items() if which
    )
    return Finding(
        f"ccdexposure has {len(found & expected)} of {len(expected)} detectors: {named}", found ^ expected
    )


def _exposure_id_encoding(instrument: Instrument, exposure: Exposure) -> Finding | None:
    expected = plain_exposure_id(exposure.day_obs, exposure.seq_num)
    if exposure.exposure_id == expected:
        return None
    return Finding(f"exposure_id is {exposure.exposure_id}, but day_obs and seq_num give {expected}")


def _ccdexposure_key_agreement(instrument: Instrument, exposure: Exposure) -> Finding | None:
    if not exposure.foreign_ids:
        return None
    others = ", ".join(map(str, sorted(set(exposure.foreign_ids.values()))))
    return Finding(
        f"ccdexposure has exposure_id {others} instead of {exposure.exposure_id} "
        f"for {instrument.describe_detectors(exposure.foreign_ids)}",
        exposure.foreign_ids,
    )


def _no_guider_products(instrument: Instrument, exposure: Exposure) -> Finding | None:
    guiders = {
        CCDEXPOSURE_QUICKLOOK.name: exposure.ccdexposure_quicklook & GUIDERS,
        CCDVISIT1_QUICKLOOK.name: exposure.ccdvisit1_quicklook & GUIDERS,
    }
    details = [
        f"{table} has rows for guider {instrument.describe_detectors(found)}"
        for table, found in guiders.items()
        if found
    ]
    return Finding("; ".join(details), frozenset().union(*guiders.values())) if details else None


def _exposure_quicklook_coverage(instrument: Instrument, exposure: Exposure) -> Finding | None:
    if exposure.has_exposure_quicklook or exposure.img_type not in ON_SKY:
        return None
    short = exposure.exp_time is not None and exposure.exp_time < LATISS_SHORTEST_ANALYSED_SECONDS
    if short and instrument is LATISS:
        return None
    return Finding("no exposure_quicklook row")


def _visit1_quicklook_coverage(instrument: Instrument, exposure: Exposure) -> Finding | None:
    if exposure.has_visit1_quicklook or exposure.img_type in NOT_IMAGING:
        return None
    return Finding("no visit1_quicklook row")


def _ccdexposure_quicklook_coverage(instrument: Instrument, exposure: Exposure) -> Finding | None:
    if exposure.img_type in NOT_IMAGING:
        return None
    expected = SCIENCE if exposure.img_type == "cwfs" else IMAGING
    return _missing(instrument, CCDEXPOSURE_QUICKLOOK, expected, exposure.ccdexposure_quicklook)


def _ccdvisit1_quicklook_coverage(instrument: Instrument, exposure: Exposure) -> Finding | None:
    if exposure.img_type not in ON_SKY_SCIENCE:
        return None
    return _missing(instrument, CCDVISIT1_QUICKLOOK, MEASURED, exposure.ccdvisit1_quicklook)


def _no_calibration_science_products(instrument: Instrument, exposure: Exposure) -> Finding | None:
    found = exposure.ccdvisit1_quicklook
    if not found or exposure.img_type not in CALIBRATION:
        return None
    return Finding(
        f"{exposure.img_type} frame has ccdvisit1_quicklook rows for {instrument.describe_detectors(found)}",
        found,
    )


def _missing(
    instrument: Instrument, table: TableSpec, expected: frozenset[int], found: frozenset[int]
) -> Finding | None:
    if not (missing := expected - found):
        return None
    return Finding(
        f"{table.name} has {len(expected) - len(missing)} of {len(expected)} detectors: "
        f"missing {instrument.describe_detectors(missing)}",
        missing,
    )


_SUPPLY_ROWS = (
    "Rapid Analysis writes these rows. Have it process the exposures again, "
    "or put the rows in a quicklook file."
)

RULES = (
    Rule(
        "ccdexposure_completeness",
        CCDEXPOSURE,
        "Every exposure has one ccdexposure row for each detector, and no others.",
        "For missing detectors, see whether the exposure's header file has their sections, and have it "
        "written again if not. Delete a stray row, its children first.",
        _ccdexposure_completeness,
        (LSSTCAM, LATISS),
        detector_fault=MISSING,
    ),
    Rule(
        "exposure_id_encoding",
        EXPOSURE,
        "exposure_id equals day_obs * 100000 + seq_num.",
        "Compare the row with its exposure_name, and correct the id or the key. Simulated exposures "
        "(controller H, and early ones of C, P, Q and S) have an offset id by design: delete them, "
        "children first, if they do not belong in this database, and move their header files away.",
        _exposure_id_encoding,
        (LSSTCAM, LATISS),
    ),
    Rule(
        "ccdexposure_key_agreement",
        CCDEXPOSURE,
        "A ccdexposure row's exposure_id and its (day_obs, seq_num) name the same exposure.",
        "Find which of the two is right from the row's ccdexposure_id, and correct the other. "
        "The combined foreign key of schema 1.9.0 prevents this fault.",
        _ccdexposure_key_agreement,
        (LSSTCAM, LATISS),
        detector_fault=MISMATCHED,
    ),
    Rule(
        "no_guider_products",
        CCDEXPOSURE_QUICKLOOK,
        "No guider has a row in ccdexposure_quicklook or ccdvisit1_quicklook.",
        "Delete the guiders' rows, and remove them from the file or writer that supplied them.",
        _no_guider_products,
        detector_fault=FORBIDDEN,
    ),
    Rule(
        "exposure_quicklook_coverage",
        EXPOSURE_QUICKLOOK,
        "Every science, acq, cwfs, focus and engtest exposure has its exposure_quicklook row. "
        "LATISS exposures under 2 s are exempt.",
        f"{_SUPPLY_ROWS} Its mount analysis needs pointing and mount telemetry.",
        _exposure_quicklook_coverage,
        (LSSTCAM, LATISS),
    ),
    Rule(
        "visit1_quicklook_coverage",
        VISIT1_QUICKLOOK,
        "Every exposure but indome and test has its visit1_quicklook row.",
        _SUPPLY_ROWS,
        _visit1_quicklook_coverage,
    ),
    Rule(
        "ccdexposure_quicklook_coverage",
        CCDEXPOSURE_QUICKLOOK,
        "Every exposure but indome and test has a ccdexposure_quicklook row for each science and "
        "wavefront detector. cwfs needs only the science detectors.",
        f"{_SUPPLY_ROWS} They come from instrument signature removal.",
        _ccdexposure_quicklook_coverage,
        detector_fault=MISSING,
    ),
    Rule(
        "ccdvisit1_quicklook_coverage",
        CCDVISIT1_QUICKLOOK,
        "Every science and acq exposure has a ccdvisit1_quicklook row for each science detector and "
        "for 191, 195, 199 and 203.",
        f"{_SUPPLY_ROWS} Science rows come from single-frame calibration, "
        "and wavefront rows from the Zernike fit.",
        _ccdvisit1_quicklook_coverage,
        detector_fault=MISSING,
    ),
    Rule(
        "no_calibration_science_products",
        CCDVISIT1_QUICKLOOK,
        "No bias, flat or dark exposure has a ccdvisit1_quicklook row.",
        "Correct the exposure's img_type if it is wrong. Otherwise delete the rows, and remove them "
        "from the file or writer that supplied them.",
        _no_calibration_science_products,
        detector_fault=FORBIDDEN,
    ),
)


def rules_for(instrument: Instrument) -> list[Rule]:
    return [rule for rule in RULES if instrument in rule.instruments]
