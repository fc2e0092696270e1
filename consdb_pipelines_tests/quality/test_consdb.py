import json

import pytest
from astropy.table import Table

from consdb_pipelines import postgres, settings
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.consdb.ranges import format_ranges
from consdb_pipelines.consdb.tables import CCDVISIT1_QUICKLOOK, VISIT1_QUICKLOOK
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines.quality import checks, examination, frames
from consdb_pipelines.quality.consdb import examine
from consdb_pipelines.quality.gaps import seq_num_gaps
from consdb_pipelines.quality.limits import limits, meanings
from consdb_pipelines_tests.quality.support import findings
from consdb_pipelines_tests.support.nights import DAY, both_layouts, load


@pytest.fixture
def night(connection, tmp_path):
    made = SimulatedNight(tmp_path, LSSTCAM, DAY, ["bias", "cwfs", "science", "science", "science"])
    made.write()
    load(connection, made)
    return made


def insert(connection, table, rows):
    columns = list(rows[0])
    with connection.cursor().copy(f"COPY cdb_lsstcam.{table} ({', '.join(columns)}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(list(row.values()))


def exposure(seq_num, day=DAY, **cells):
    keys = {"exposure_id": day * 100_000 + seq_num, "day_obs": day, "seq_num": seq_num}
    return keys | {"exposure_name": "name", "controller": "O"} | cells


@pytest.mark.parametrize("instrument", [LSSTCAM, LATISS], ids=["lsstcam", "latiss"])
def test_a_good_night_passes_every_check(connection, tmp_path, instrument):
    night = SimulatedNight(tmp_path, instrument, DAY, ["bias", "flat", "cwfs", "science"])
    night.write()
    load(connection, night)
    verdicts = examine(connection, instrument, DAY)
    assert findings(verdicts) == []
    assert all(verdicts[check].rows for check in checks.consdb_checks(instrument))


@both_layouts
def test_a_read_only_role_finds_each_planted_fault_by_its_keys(connection, night, read_only_role):
    def of_detectors(seq_nums, first, last):
        return (
            "ccdvisit_id IN (SELECT ccdexposure_id FROM ccdexposure"
            f" WHERE seq_num IN ({seq_nums}) AND detector BETWEEN {first} AND {last})"
        )

    connection.execute(
        f"""
        SET search_path = cdb_lsstcam;
        UPDATE exposure SET s_dec = -91, img_type = ' Science' WHERE seq_num = 3;
        UPDATE exposure SET obs_start_mjd = obs_start_mjd - 1 WHERE seq_num = 4;
        UPDATE exposure SET obs_end = obs_start - interval '1 s' WHERE seq_num = 5;
        UPDATE exposure SET exp_midpt = 'infinity' WHERE seq_num = 1;
        UPDATE visit1_quicklook SET zero_point_median = 'NaN' WHERE seq_num = 3;
        DELETE FROM visit1_quicklook WHERE seq_num = 4;
        UPDATE ccdvisit1_quicklook SET psf_sigma = -2 WHERE {of_detectors("3, 4", 0, 188)};
        UPDATE ccdvisit1_quicklook SET z4 = '-Infinity' WHERE {of_detectors("3", 191, 191)};
        UPDATE ccdvisit1_quicklook SET psf_sigma = 'NaN', sky_bg = NULL, zero_point = NULL
            WHERE {of_detectors("5", 90, 98)}
        """
    )
    with postgres.connect(settings.consdb_database()) as reader:
        found = findings(examine(reader, LSSTCAM, DAY))
    assert {(check, problem.partition(":")[0], rows, keys) for check, problem, rows, keys in found} == {
        ("values_in_range", "s_dec is outside -90 to 90", 1, "seq_num 3"),
        ("values_in_range", "psf_sigma is outside 0 to 100", 378, "seq_num 3-4 detector 0-188"),
        ("values_in_range", "z4 is infinite", 1, "seq_num 3 detector 191"),
        ("times_inside_day_obs", f"obs_start_mjd is outside day_obs {DAY}", 1, "seq_num 4"),
        ("times_inside_day_obs", f"exp_midpt is outside day_obs {DAY}", 1, "seq_num 1"),
        ("times_inside_day_obs", "the exposure ends before it starts", 1, "seq_num 5"),
        ("rows_have_measurements", "every measurement is NULL", 9, "seq_num 5 detector 90-98"),
        ("science_visits_have_zero_point", "no zero_point_median", 2, "seq_num 3-4"),
    }


def test_an_exposure_across_the_rollover_is_good_and_one_after_it_is_not(connection):
    times = [("12:00:30", "12:15:30"), ("12:05:00", "12:05:30")]
    rows = [
        exposure(seq_num, obs_start=f"2026-05-20 {start}", obs_end=f"2026-05-20 {end}")
        for seq_num, (start, end) in enumerate(times, start=1)
    ]
    insert(connection, "exposure", rows)
    problem = f"obs_start is outside day_obs {DAY}: 2026-05-20 12:05:00"
    assert findings(examine(connection, LSSTCAM, DAY)) == [("times_inside_day_obs", problem, 1, "seq_num 2")]


def test_the_count_is_exact_when_the_keys_are_too_many_to_list(connection, monkeypatch):
    monkeypatch.setattr(examination, "MAX_LISTED_ROWS", 300)
    monkeypatch.setattr(frames, "BATCH_CELLS", 5000)
    insert(connection, "exposure", [exposure(seq_num, humidity=-1) for seq_num in range(1, 501)])
    [(*_, rows, keys)] = findings(examine(connection, LSSTCAM, DAY))
    assert (rows, keys) == (500, "seq_num 1-300 and 200 more")


def test_infinities_past_the_listed_rows_are_counted(connection, night, monkeypatch):
    monkeypatch.setattr(examination, "MAX_LISTED_ROWS", 5)
    changed = connection.execute("UPDATE cdb_lsstcam.ccdvisit1_quicklook SET z4 = 'Infinity'").rowcount
    assert [found[1:3] for found in findings(examine(connection, LSSTCAM, DAY))] == [
        ("z4 is infinite", 5),
        ("a value is infinite, in further rows", changed - 5),
    ]


def test_gaps_are_listed_and_fail_nothing(connection):
    insert(connection, "exposure", [exposure(seq_num) for seq_num in (3, 4, 6, 2**31 - 1)])
    assert seq_num_gaps(connection, LSSTCAM, DAY) == f"1-2,5,7-{2**31 - 2}"
    assert findings(examine(connection, LSSTCAM, DAY)) == []


def test_a_forbidden_table_fails_only_its_own_checks(connection, night, read_only_role):
    connection.execute(f"REVOKE SELECT ON cdb_lsstcam.ccdvisit1_quicklook FROM {read_only_role}")
    with postgres.connect(settings.consdb_database()) as reader:
        verdicts = examine(reader, LSSTCAM, DAY)
    failed = {check for check, verdict in verdicts.items() if verdict.findings}
    assert failed == {checks.IN_RANGE.on(CCDVISIT1_QUICKLOOK), checks.MEASURED.on(CCDVISIT1_QUICKLOOK)}
    assert findings(verdicts)[0][1] == "not checked: permission denied for table ccdvisit1_quicklook"


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("astrom_dec", (-90, 90)),
        ("zero_point_median", (10, 40)),
        ("eff_time_zero_point_scale_median", (0,)),
        ("guider_psf_fwhm", (0,)),
        ("guider_psf_fwhm_drift", ()),
        ("psf_ixy_min", ()),
        ("psf_star_delta_size_median_min", ()),
        ("sky_bg_median", ()),
    ],
)
def test_ranges_follow_the_schema_and_spare_what_has_a_sign(name, bounds):
    found = limits(name, meanings("cdb_lsstcam")[VISIT1_QUICKLOOK.name][name]) or ()
    assert tuple(bound for bound in found if bound < 1e300) == bounds


@pytest.mark.parametrize(("date", "expected", "unmeasured"), [("2026-07-05", 48, 15), ("2026-07-06", 2, 0)])
def test_real_nights_fail_for_just_the_visits_without_a_zero_point(
    connection, reference_data, date, expected, unmeasured
):
    visits = json.loads((reference_data / f"real_nights/visits_{date}_subset.json").read_text())
    day = visits[0]["day_obs"]
    names = {"s_ra": "fieldRA", "s_dec": "fieldDec", "sky_rotation": "rotSkyPos", "airmass": "airmass"}
    names |= {"exp_time": "visitExposureTime", "exp_midpt_mjd": "exp_midpt_mjd"}
    names |= {"obs_start": "observationStartDatetime64"}
    measured = {"zero_point_median": "zero_point_median", "sky_bg_median": "sky_bg_median"}
    measured |= {"stats_mag_lim_median": "fiveSigmaDepth", "visit_id": "visit_id", "day_obs": "day_obs"}
    for visit in visits:
        visit["seq_num"] = visit["visit_id"] % 100_000

    def cells(visit, spellings):
        return {ours: visit[theirs] for ours, theirs in spellings.items()}

    rows = [exposure(visit["seq_num"], day, img_type="science", **cells(visit, names)) for visit in visits]
    insert(connection, "exposure", rows)
    insert(connection, "visit1_quicklook", [cells(v, measured) | {"seq_num": v["seq_num"]} for v in visits])

    def lacking(name):
        return f"seq_num {format_ranges(visit['seq_num'] for visit in visits if visit[name] is None)}"

    wanted = {("science_visits_have_zero_point", expected, lacking("zero_point_median"))}
    if unmeasured:
        wanted.add(("rows_have_measurements", unmeasured, lacking("sky_bg_median")))
    found = findings(examine(connection, LSSTCAM, day))
    assert {(check, rows, keys) for check, _, rows, keys in found} == wanted


@pytest.mark.parametrize("table", ["visit1_quicklook", "ccdvisit1_quicklook"])
def test_real_exports_are_within_their_ranges(reference_data, table):
    export, described = Table.read(reference_data / f"consdb_exports/{table}.ecsv"), meanings("cdb_lsstcam")
    compared = 0
    for name in set(export.colnames) & set(described[table]):
        if bounds := limits(name, described[table][name]):
            values = [float(value) for value in export[name].tolist() if value is not None]
            assert not [value for value in values if value < bounds[0] or value > bounds[1]], name
            compared += len(values)
    assert compared > 10
