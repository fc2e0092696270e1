import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from consdb_pipelines.consdb.instruments import LATISS
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.quality import engine
from consdb_pipelines.quality.checks import SITE
from consdb_pipelines.quality.consdb import examine
from consdb_pipelines.quality.site_suites import SuiteFile
from consdb_pipelines_tests.quality.support import findings, write_suite
from consdb_pipelines_tests.support.nights import DAY

DRY = """
expectations:
  - type: expect_column_values_to_be_between
    description: too damp
    kwargs: {column: humidity, max_value: 70}
"""
DAMP = ("site_suites", "exposure.yaml: too damp: 80, 90", 2, "seq_num 2-3")


@pytest.fixture
def run(connection, tmp_path, monkeypatch):
    """Writes these files, and gives what is then found in three exposures."""
    connection.execute(
        f"""
        INSERT INTO cdb_latiss.exposure
            (exposure_id, exposure_name, controller, day_obs, seq_num, img_type, humidity, scheduler_note)
        VALUES (1, 'a', 'O', {DAY}, 1, 'science', 10, E'two\\n"lines", NULL'),
               (2, 'b', 'O', {DAY}, 2, 'science', 80, ''), (3, 'c', 'O', {DAY}, 3, 'bias', 90, NULL)
        """
    )

    def write_and_examine(files):
        for path, text in files.items():
            write_suite(monkeypatch, tmp_path, path, text)
        return findings(examine(connection, LATISS, DAY))

    return write_and_examine


def suite_of(kind, **kwargs):
    return json.dumps({"expectations": [{"type": kind, "kwargs": kwargs}]})


def test_a_suite_applies_to_its_own_instrument_only(run):
    assert run({"lsstcam/exposure.yaml": DRY, "README.md": "notes", "latiss/notes.txt": ""}) == []
    assert run({"latiss/exposure.yaml": "\ufeff" + DRY.replace("\n", "\r\n")}) == [DAMP]


def test_a_suite_that_the_library_saved_runs_with_its_conditions_and_aggregates(run):
    from great_expectations.expectations.row_conditions import Column

    gxe = engine.gx.expectations
    suite = [
        gxe.ExpectColumnValuesToBeBetween(
            column="humidity", max_value=70, row_condition=Column("img_type") == "science"
        ),
        gxe.ExpectColumnValuesToBeBetween(column="humidity", max_value=85, mostly=0.5),
        gxe.ExpectColumnMeanToBeBetween(column="humidity", max_value=50),
        gxe.ExpectColumnValuesToNotBeNull(column="scheduler_note"),
    ]
    saved = json.dumps(engine.gx.ExpectationSuite("weather", suite).to_json_dict())
    assert [found[1:] for found in run({"latiss/exposure.weather.json": saved})] == [
        ("exposure.weather.json: expect_column_values_to_be_between(humidity): 80", 1, "seq_num 2"),
        ("exposure.weather.json: expect_column_mean_to_be_between(humidity): found 60.0", 0, ""),
        ("exposure.weather.json: expect_column_values_to_not_be_null(scheduler_note)", 1, "seq_num 3"),
    ]


def test_each_faulty_file_is_named_with_its_cause_and_spares_the_others(run):
    between = "expect_column_values_to_be_between"
    faulty = {
        "latiss/exposure.cut.yaml": ("expectations:\n  - {type: x\n", "line 3"),
        "latiss/exposure.comma.json": ('{"expectations": [\n,]}', "line 2"),
        "latiss/exposure.wide.yaml": (DRY.encode("utf-16"), "utf-8"),
        "latiss/exposure.empty.yaml": ("", "no list of `expectations`"),
        "latiss/exposure.flat.yaml": (DRY + "    mostly: 0.5\n", "unknown field mostly"),
        "latiss/exposure.type.json": (suite_of("expect_rain", column="humidity"), "expect_rain"),
        "latiss/exposure.column.json": (suite_of(between, column="humid", max_value=1), "does not exist"),
        "latiss/exposure.list.json": (suite_of(between, column=["humidity"], max_value=1), "column"),
        "latiss/exposure.argument.json": (suite_of(between, column="humidity", max=1), "max"),
        "latiss/exposure.text.json": (suite_of(between, column="img_type", max_value=1), "be evaluated"),
        "latiss/exposure.sql.json": (
            suite_of("unexpected_rows_expectation", unexpected_rows_query="SELECT * FROM {batch}"),
            "be evaluated",
        ),
        "latiss/exposure.unset.json": (
            suite_of(between, column="humidity", max_value={"$PARAMETER": "wet"}),
            "wet",
        ),
        "latiss/exposure.meta.json": (suite_of(between, column="humidity", max_value=85, meta={}), ": 90"),
        "latiss/exposures.yaml": (DRY, "is not run"),
        "latiss/exposure.toml": ("", "is not run"),
        "exposure.json": ("", "folders lsstcam, latiss, ppdb, kpf"),
    }
    found = run({"latiss/exposure.yaml": DRY} | {path: text for path, (text, _) in faulty.items()})
    assert DAMP in found
    assert len(found) == len(faulty) + 1
    for path, (_, cause) in faulty.items():
        [problem] = [problem for _, problem, *_ in found if problem.startswith(path.rpartition("/")[2])]
        assert cause in problem


def test_a_missing_root_is_not_a_pass(run, connection, tmp_path, monkeypatch):
    monkeypatch.setenv("QUALITY_SUITE_ROOT", str(tmp_path / "unmounted"))
    [found] = examine(connection, LATISS, DAY)[SITE].findings
    assert found.problem.startswith("cannot read QUALITY_SUITE_ROOT")


_WORDS = st.sampled_from(["expectations", "type", "kwargs", "column", "description"])
_ANYTHING = st.recursive(
    st.none() | st.integers() | _WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(_WORDS, inner),
    max_leaves=8,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(_ANYTHING | st.fixed_dictionaries({"type": _WORDS, "kwargs": _ANYTHING}), max_size=2))
def test_a_file_gives_all_of_its_expectations_or_a_cause(tmp_path, entries):
    (path := tmp_path / "exposure.json").write_text(json.dumps({"expectations": entries}))
    try:
        suite = SuiteFile(path, "exposure").expectations()
    except BadFileError as error:
        assert "expectation" in str(error)
    else:
        assert [expectation.type for expectation in suite] == [entry["type"] for entry in entries]


def test_the_librarys_statistics_are_loaded_only_by_an_expectation_that_needs_them():
    script = """
import sys
import pandas as pd
from consdb_pipelines.quality import checks, engine, expectations

print("altair" in sys.modules, "scipy.stats" in sys.modules)
halves = {"values": ["g", "r"], "weights": [0.5, 0.5]}
evenly = {"column": "band", "partition_object": halves, "threshold": 0.01}
suite = [expectations.Expectation(checks.SITE, "", "expect_column_kl_divergence_to_be_less_than", evenly)]
[failure] = engine.failures(pd.DataFrame({"band": list("gggr")}), suite, 1)
print(round(failure.observed, 4), "scipy.stats" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["False", "False", "0.1308", "True"]
