"""The checks on values, and what they find. The definitions import this, so it imports nothing slow."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from consdb_pipelines.consdb.instruments import LSSTCAM, Instrument
from consdb_pipelines.consdb.tables import EXPOSURE, QUICKLOOK_TABLES, VISIT1_QUICKLOOK, TableSpec


@dataclass(frozen=True)
class Check:
    name: str
    requirement: str
    remedy: str
    table: str = EXPOSURE.name  # in ConsDB, the table whose asset shows it

    def on(self, table: TableSpec) -> "Check":
        return replace(self, table=table.name)


@dataclass(frozen=True)
class Finding:
    problem: str
    rows: int = 0
    keys: str = ""


@dataclass
class Verdict:
    rows: int = 0  # how many were examined
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # these fail nothing
    is_sample: bool = False


Verdicts = Mapping[Check, Verdict]

_RELOAD = "Mend the values at their producer, or in the night's files and load them with overwrite."
_ALERT_PRODUCTION = "Tell alert production, and withdraw the sources if they are wrong."

IN_RANGE = Check("values_in_range", "Every value is finite, and within its physical range.", _RELOAD)
MEASURED = Check(
    "rows_have_measurements",
    "No row has all of its measurements NULL.",
    "Have Rapid Analysis process the exposures again, or put the values in a quicklook file.",
)
INSIDE_DAY_OBS = Check(
    "times_inside_day_obs",
    "Every exposure starts within its day_obs, and does not end before it starts.",
    f"Compare the header's DAYOBS with its DATE-BEG and MJD-BEG. {_RELOAD}",
)
ZERO_POINT = Check(
    "science_visits_have_zero_point",
    "Every science visit has a zero_point_median.",
    "Cloud and twilight defeat the photometric fit. Have Rapid Analysis process any other visit again.",
    VISIT1_QUICKLOOK.name,
)

COORDINATES = Check("coordinates_on_sky", "Every row has an ra and a dec on the sky.", _ALERT_PRODUCTION)
TIMES = Check(
    "times_fit_the_night",
    "Every source lies in its visit's night, and each row's times are in order.",
    _ALERT_PRODUCTION,
)
REFERENCES = Check(
    "references_resolve",
    "Every source's DiaObject is in the PPDB, and its detector exists.",
    "Look for the object in `consdb-pipelines ppdb quarantine`. If the APDB lacks it too, "
    "tell alert production.",
)
PPDB_CHECKS = (COORDINATES, TIMES, REFERENCES)

SENSORS = Check(
    "sensors_alive",
    "No telemetry sensor gives the reading of a dead one.",
    "Tell the instrument team. List sensors that will stay dead in KPF_KNOWN_DEAD_SENSORS.",
)
KEYWORDS = Check(
    "usual_keywords_filled",
    "No keyword that earlier nights usually filled has vanished.",
    "Look at one of the files. Reprocess the night if a pipeline step was left out, "
    "or correct the catalogue if the card was renamed.",
)
VERSIONS = Check(
    "one_pipeline_version",
    "One pipeline release wrote all of the night's 2D, L1 and L2 files.",
    "Materialize kpf/reprocessed_night for this night.",
)
KPF_CHECKS = (SENSORS, KEYWORDS, VERSIONS)

SITE = Check(
    "site_suites",
    "The night meets the site's own suites, and each suite's file is valid.",
    "Mend the values, or the file under QUALITY_SUITE_ROOT.",
)


def consdb_checks(instrument: Instrument) -> list[Check]:
    """LATISS's science frames are mostly spectra, which have no zero point."""
    return [
        INSIDE_DAY_OBS,
        *(IN_RANGE.on(table) for table in (EXPOSURE, *QUICKLOOK_TABLES)),
        *(MEASURED.on(table) for table in QUICKLOOK_TABLES),
        *([ZERO_POINT] if instrument is LSSTCAM else []),
    ]
