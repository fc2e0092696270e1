import random

import pyarrow as pa
import pytest

from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.consdb.quicklook.parents import Parents
from consdb_pipelines.consdb.tables import CCDVISIT1_QUICKLOOK, VISIT1_QUICKLOOK, Layout
from consdb_pipelines_tests.support.nights import DAY


def store_irregular_parents(connection, rng):
    """With gaps, and ids from three interleaved series. Returns each child table's parents' keys by id."""
    exposures = {
        rng.choice([100, 100, 200]) + seq_num: (seq_num,) for seq_num in range(1, 12) if rng.random() < 0.8
    }
    detectors = {}
    for exposure_id, (seq_num,) in exposures.items():
        connection.execute(
            "INSERT INTO cdb_lsstcam.exposure (exposure_id, exposure_name, controller, day_obs, seq_num)"
            " VALUES (%s, %s, 'O', %s, %s)",
            [exposure_id, str(exposure_id), DAY, seq_num],
        )
        for detector in (number for number in range(12) if rng.random() < 0.85):
            id_ = rng.choice([0, 0, 0, 0, 0, -(2**62), 2**62]) + seq_num * 12 + detector
            detectors[id_] = (seq_num, detector)
            connection.execute(
                "INSERT INTO cdb_lsstcam.ccdexposure"
                " (ccdexposure_id, exposure_id, day_obs, seq_num, detector) VALUES (%s, %s, %s, %s, %s)",
                [id_, exposure_id, DAY, seq_num, detector],
            )
    return {VISIT1_QUICKLOOK: exposures, CCDVISIT1_QUICKLOOK: detectors}


@pytest.mark.parametrize("seed", range(4))
def test_exactly_the_stored_keys_are_found_however_they_are_numbered(connection, seed):
    for spec, stored in store_irregular_parents(connection, random.Random(seed)).items():
        parents = Parents(connection, Layout(connection, LSSTCAM), spec, DAY)
        names = (spec.id_column, *spec.natural_key[1:])
        rows = {(id_, *key) for id_, key in stored.items()}
        for given in (slice(1), slice(1, None)):
            near = {(*row[given][:-1], row[given][-1] + shift) for row in rows for shift in range(-3, 4)}
            cells = dict(zip(names[given], map(pa.array, zip(*near, strict=True)), strict=True))
            matches = parents.match(cells, len(near))
            accepted = sum(matches.faults.values()) == 0
            found = zip(*(matches.keys[name][accepted].tolist() for name in names), strict=True)
            assert sorted(found) == sorted(rows)
