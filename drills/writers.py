"""The three observatories. Each keeps its own record of what it wrote, and compares a destination with it."""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count, pairwise
from pathlib import Path

import numpy as np
from cassandra import DriverException, RequestExecutionException
from cassandra.cluster import NoHostAvailable

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.consdb.tables import CCDVISIT1_QUICKLOOK
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.local.simulated_kpf import SimulatedObservation, roots_under
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines.local.simulated_survey import SimulatedSurvey, Visit
from consdb_pipelines.prompt_products.chunks import tai_now

FIRST_NIGHT = 20250501
SENSORS = 205


def differences(connection: postgres.Connection, query: str, written: list[tuple]) -> list[str]:
    stored = connection.execute(query, binary=True).fetchall()
    faults = {
        "lost": len(set(written) - set(stored)),
        "never written": len(set(stored) - set(written)),
        "doubled": len(stored) - len(set(stored)),
    }
    return [f"{rows} {fault} of {len(written)}: {query}" for fault, rows in faults.items() if rows]


class ConsDbWriter:
    """Whole nights of a few exposures."""

    seconds_between = 45

    def __init__(self, directory: Path, ended: Path, rng: random.Random) -> None:
        self._directory, self._ended, self._rng = directory, ended, rng
        self._nights = (day_obs.shift(FIRST_NIGHT, number) for number in count())
        self.exposures, self._detectors, self._measured = [], [], []

    def write(self) -> None:
        night = SimulatedNight(self._directory, LSSTCAM, next(self._nights), ["science"] * 4)
        night.write()
        for seq_num in night.img_types:
            night.write_header(seq_num, OBJECT=(target := f"field {self._rng.randrange(10**9)}"))
            self.exposures.append((night.day_obs, seq_num, target))
            self._detectors += [(night.day_obs, seq_num, detector) for detector in range(SENSORS)]
        self._measured += [(night.day_obs, *key) for key in night.rows[CCDVISIT1_QUICKLOOK]]
        with self._ended.open("a") as stream:
            print(night.day_obs, file=stream)

    def compare(self, connection: postgres.Connection) -> list[str]:
        detectors = "SELECT c.day_obs, c.seq_num, c.detector FROM cdb_lsstcam.ccdexposure AS c"
        measured = f"{detectors} JOIN cdb_lsstcam.ccdvisit1_quicklook ON ccdvisit_id = ccdexposure_id"
        exposures = "SELECT day_obs, seq_num, target_name FROM cdb_lsstcam.exposure"
        return [
            *differences(connection, exposures, self.exposures),
            *differences(connection, detectors, self._detectors),
            *differences(connection, measured, self._measured),
        ]


class SurveyWriter:
    """A visit that cannot be stored is tried again, as alert production would."""

    seconds_between = 2

    def __init__(self, survey: SimulatedSurvey, rng: random.Random) -> None:
        self.survey, self._rng, self._pending = survey, rng, None
        self._starts, self.sources, self._forced = defaultdict(list), [], []

    def write(self) -> None:
        detected = self._rng.sample(range(5000), 300)
        self._pending = self._pending or self.survey.visit(tai_now().timestamp(), detected)
        if self.try_to_store(self._pending):
            self.note(self._pending)
            self._pending = None

    def try_to_store(self, visit: Visit) -> bool:
        """A failed try may leave part of the visit behind, and the next stores that part again."""
        try:
            self.survey.store(visit)
        except (DriverException, RequestExecutionException, NoHostAvailable):
            return False
        return True

    def note(self, visit: Visit) -> None:
        for object_id in visit.objects["diaObjectId"].tolist():
            self._starts[object_id].append(float(visit.time.tai.mjd))
        self.sources += _rows(visit.sources, "diaSourceId", "diaObjectId", "ra", "x")
        self._forced += _rows(visit.forced_sources, "diaObjectId", "visit", "detector", "psfFlux")

    def compare(self, connection: postgres.Connection) -> list[str]:
        versions = [
            (object_id, *interval)
            for object_id, starts in self._starts.items()
            for interval in pairwise([*sorted(starts), None])
        ]
        tables = {
            '"diaObjectId", "validityStartMjdTai", "validityEndMjdTai" FROM ppdb."DiaObject"': versions,
            '"diaSourceId", "diaObjectId", ra, x FROM ppdb."DiaSource"': self.sources,
            '"diaObjectId", visit, detector, "psfFlux" FROM ppdb."DiaForcedSource"': self._forced,
            "held_id FROM ppdb.pipelines_quarantine": [],
        }
        return [f for query, rows in tables.items() for f in differences(connection, f"SELECT {query}", rows)]


def _rows(frame, *columns: str) -> list[tuple]:
    cells = ([None if np.isnan(value) else value for value in frame[name].tolist()] for name in columns)
    return list(zip(*cells, strict=True))


class KpfWriter:
    """New observations, and now and then an older one's L2 file again with another velocity."""

    seconds_between = 1

    def __init__(self, directory: Path, rng: random.Random) -> None:
        self._roots, self._rng, self._observations = roots_under(directory), rng, []
        self._start = datetime.now(UTC).replace(tzinfo=None, microsecond=0) - timedelta(hours=12)
        self.velocities = {}

    def write(self) -> None:
        if self._observations and self._rng.random() < 0.3:
            observation, levels = self._rng.choice(self._observations), [Level.L2]
        else:
            moment = self._start + timedelta(seconds=20 * len(self._observations))
            self._observations.append(observation := SimulatedObservation(self._roots, moment))
            levels = None
        velocity = observation.primary(Level.L2)["CCFRV"] = float(self._rng.randrange(10**6))
        self.velocities[observation.write(levels).obs_id] = velocity

    def compare(self, connection: postgres.Connection) -> list[str]:
        query = 'SELECT "ObsID", "CCFRV" FROM tsdb_base LEFT JOIN tsdb_l2 USING ("ObsID")'
        return differences(connection, query, list(self.velocities.items()))
