"""One server, on a few nights that no test changes."""

from dataclasses import replace

import pytest

from consdb_pipelines import postgres, settings
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.consdb.tables import CCDEXPOSURE_QUICKLOOK, CCDVISIT1_QUICKLOOK, VISIT1_QUICKLOOK
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines_tests.support.nights import DAY, load
from consdb_pipelines_tests.support.site import serving

MARKUP = "<img/id=planted>"
DAGSTER = "http://127.0.0.1/dagster"
RAFT_R14 = range(63, 72)
GAPS = f"""
[[gap]]
instrument = "lsstcam"
rule = "ccdvisit1_quicklook_coverage"
days = "{DAY}..{DAY + 2}"
detectors = 40
reason = "left out {MARKUP}"
"""


def _fill(connection, directory):
    faulty = SimulatedNight(directory, LSSTCAM, DAY, ["bias"] + ["science"] * 5)
    faulty.rows[CCDVISIT1_QUICKLOOK] -= {(seq_num, each) for seq_num in (2, 3, 4) for each in RAFT_R14}
    faulty.rows[CCDVISIT1_QUICKLOOK] -= {(4, 0), (6, 40)}
    faulty.rows[CCDEXPOSURE_QUICKLOOK].add((1, 189))
    faulty.rows[VISIT1_QUICKLOOK].remove((5,))
    known = SimulatedNight(directory, LSSTCAM, DAY + 2, ["science"])
    known.rows[CCDVISIT1_QUICKLOOK].remove((1, 40))
    clean = SimulatedNight(directory, LSSTCAM, DAY - 1, ["science"])
    for night in (faulty, known, clean, SimulatedNight(directory, LATISS, DAY, ["science"])):
        night.write()
        if night is faulty:
            (night.quicklook_folder / "visit1_quicklook.more.csv").write_text(f"seq_num,{MARKUP}\n1,2\n")
        load(connection, night)
    connection.execute(
        "UPDATE cdb_lsstcam.exposure SET target_name = %(markup)s, img_type = %(markup)s WHERE seq_num = 5",
        {"markup": MARKUP},
    )


@pytest.fixture(scope="session")
def _site(server, tmp_path_factory):
    directory, database = tmp_path_factory.mktemp("site"), replace(server, name="site")
    with postgres.connect(server) as admin:
        admin.execute("CREATE DATABASE site TEMPLATE current")
    with postgres.connect(database) as connection:
        _fill(connection, directory)
    variables = {"CONSDB_ACKNOWLEDGEMENTS": str(directory / "gaps.toml"), "CONSDB_DAGSTER_URL": DAGSTER}
    with serving(directory, **variables, **settings.consdb_environment(database)) as site:
        site.gaps, site.variables = directory / "gaps.toml", variables | settings.consdb_environment(database)
        yield site


@pytest.fixture
def site(_site):
    _site.gaps.write_text(GAPS)
    return _site
