import csv

import pytest

from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.quality.checks import KEYWORDS, SENSORS
from consdb_pipelines.quality.kpf import examine
from consdb_pipelines_tests.kpf.support import NIGHT, observation
from consdb_pipelines_tests.quality.support import findings, write_suite


def ingest(tsdb, observations, night=NIGHT, levels=None):
    for found in observations:
        found.write(levels)
    tsdb.ingest(night)
    return [found.obs_id for found in observations]


def stars(tsdb, count=3, night=NIGHT):
    return [observation(tsdb, number, night=night) for number in range(count)]


@pytest.fixture
def history(tsdb):
    """A night, a month before, on which only stars had guider statistics."""
    etalons = [observation(tsdb, 10 + number, "Etalon", 20240320) for number in range(5)]
    for etalon in etalons:
        del etalon.primary(Level.D2)["GDRXRMS"]
    ingest(tsdb, stars(tsdb, 5, 20240320) + etalons, 20240320)


def test_a_read_only_session_finds_each_planted_fault_by_its_keys(tsdb, history):
    night = stars(tsdb)
    night[0].sensors["kpfmet.TEMP"] = -273.15
    night[2].primary(Level.L2)["DRPTAG"] = "v2.9.0"
    del night[1].primary(Level.L0)["AIRMASS"]
    for star in night:
        del star.primary(Level.D2)["GDRXRMS"]
        star.sensors["kpfred.BRD2_XVBIAS_T"] = star.sensors["kpfmot.AGITSPD"] = 0
    obs_ids = ingest(tsdb, night)
    # As Keck's own ingester stores an absent sensor.
    tsdb.connection.execute(
        f"""UPDATE tsdb_l0t SET "kpfvac.PUMP_TEMP" = 'NaN' WHERE "ObsID" >= '{obs_ids[0]}'"""
    )
    tsdb.connection.execute("SET default_transaction_read_only = on")
    everyone = f"ObsID {', '.join(obs_ids)}"
    assert findings(examine(tsdb.connection, NIGHT)) == [
        ("sensors_alive", "kpfmet.TEMP reads -273.15", 1, f"ObsID {obs_ids[0]}"),
        ("sensors_alive", "kpfred.BRD2_XVBIAS_T reads 0", 3, everyone),
        ("usual_keywords_filled", "tsdb_l0t has no kpfvac.PUMP_TEMP", 3, everyone),
        ("usual_keywords_filled", "tsdb_2d has no GDRXRMS", 3, everyone),
        (
            "one_pipeline_version",
            "DRPTAGL2 is not v2.11.0, the night's commonest release: v2.9.0",
            1,
            f"ObsID {obs_ids[2]}",
        ),
    ]


def test_a_night_without_stars_or_not_yet_reduced_lacks_nothing(tsdb, history):
    etalons = [observation(tsdb, number, "Etalon") for number in range(3)]
    for etalon in etalons:
        del etalon.primary(Level.D2)["GDRXRMS"]
    ingest(tsdb, etalons, levels=[Level.L0, Level.D2])
    verdicts = examine(tsdb.connection, NIGHT)
    assert findings(verdicts) == []
    assert "going by 1 earlier night" in verdicts[KEYWORDS].notes[0]
    assert examine(tsdb.connection, NIGHT + 1) == {}


def test_the_loss_of_the_card_that_tells_the_source_is_found(tsdb, history):
    night = stars(tsdb)
    for star in night:
        del star.primary(Level.L0)["IMTYPE"]
    ingest(tsdb, night)
    assert [found[1] for found in findings(examine(tsdb.connection, NIGHT))] == ["tsdb_l0 has no IMTYPE"]


def test_real_telemetry_fails_for_its_dead_sensors_until_they_are_known(tsdb, kpf_reference, monkeypatch):
    with (kpf_reference / "printouts/KP.20240422.28832.89_TELEMETRY.csv").open() as file:
        readings = {row["keyword"]: row["average"] for row in csv.DictReader(file)}
    star = observation(tsdb)
    star.sensors = readings
    ingest(tsdb, [star])
    dead = [problem.split()[0] for _, problem, *_ in findings(examine(tsdb.connection, NIGHT))]
    assert len(dead) == list(readings.values()).count("-273.15") == 7

    monkeypatch.setenv("KPF_KNOWN_DEAD_SENSORS", "; ".join(dead))
    verdict = examine(tsdb.connection, NIGHT)[SENSORS]
    assert (verdict.findings, len(verdict.notes)) == ([], 7)
    monkeypatch.setenv("KPF_KNOWN_DEAD_SENSORS", ";".join([*dead, "kpfmet.TYPO"]))
    [(_, problem, *_)] = findings(examine(tsdb.connection, NIGHT))
    assert problem.endswith("kpfmet.TYPO, which is not a sensor")


def test_a_site_suite_can_depend_on_the_source(tsdb, tmp_path, monkeypatch):
    star, _ = ingest(tsdb, [observation(tsdb), observation(tsdb, 1, "ThAr")])
    suite = """
    expectations:
      - type: expect_column_values_to_be_between
        kwargs:
          column: SNRSC548
          min_value: 500
          row_condition: {type: comparison, column: {name: Source}, operator: "==", parameter: Star}
    """
    write_suite(monkeypatch, tmp_path, "kpf/tsdb_l1_flux.yaml", suite)
    assert [found[2:] for found in findings(examine(tsdb.connection, NIGHT))] == [(1, f"ObsID {star}")]
