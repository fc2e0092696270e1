from datetime import UTC, datetime

import dagster as dg
import pytest
from pyarrow import parquet

from consdb_pipelines import day_obs
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.local.simulated_catalogues import write_drop
from consdb_pipelines.prompt_products.solar_system import delivery, updates
from consdb_pipelines_tests.support.drops import with_cell
from consdb_pipelines_tests.support.observatory import AT_ONCE, NIGHT
from consdb_pipelines_tests.support.runs import execute, failing, tick


@pytest.fixture
def root(observatory, tmp_path, monkeypatch):
    for variable in ("SSP_DROP_ROOT", "SSP_EXPORT_ROOT"):
        monkeypatch.setenv(variable, str(tmp_path))
    return tmp_path


def sense(instance):
    """Start the run that the sensor asks for, if any. Returns its night, and its failing checks."""
    defs = build_definitions()
    with dg.build_sensor_context(instance, definitions=defs) as context:
        requests = defs.resolve_sensor_def("ssp_finished_drop").evaluate_tick(context).run_requests
    for request in requests:
        options = {"partition_key": request.partition_key, "run_config": request.run_config}
        result = execute("ssp_update", instance, tags=request.tags, **options)
        return int(request.partition_key), {name: c.severity.name for name, c in failing(result).items()}
    return None


def test_the_sensor_follows_a_drop_from_refusal_to_agreement(
    observatory, drops, root, instance, last_night, monkeypatch
):
    monkeypatch.setattr(updates, "deadline", lambda night: datetime(2999, 1, 1, tzinfo=UTC))
    visit = observatory.observe(0.1, range(3))
    observatory.replicate()
    tables, folder = drops.tables(range(3), {visit.source_id(0): 0}), root / str(last_night)
    (write_drop(folder, last_night, tables) / "manifest.json").unlink()
    assert sense(instance) is None

    write_drop(
        folder, last_night, tables | {"SSObject": with_cell(tables["SSObject"], "designation", 1, "?")}
    )
    pending = {"apdb_and_ppdb_agree": "WARN", "landed_before_next_night": "WARN"}
    assert sense(instance) == (last_night, {"drop_is_valid": "ERROR"} | pending)
    assert sense(instance) is None

    write_drop(folder, last_night, tables)
    assert sense(instance) == (last_night, {"apdb_and_ppdb_agree": "WARN"})
    assert sense(instance) is None
    observatory.replicate(AT_ONCE)
    assert sense(instance) == (last_night, {})
    assert sense(instance) is None


def test_nights_are_applied_oldest_first_and_lateness_shows(drops, root, instance, last_night, monkeypatch):
    monkeypatch.setattr(updates, "deadline", lambda night: datetime(2026, 1, 1, tzinfo=UTC))
    earlier = [day_obs.shift(last_night, days) for days in (-2, -1)]
    for night in earlier:
        write_drop(root / str(night), night, drops.tables(range(3)))
    nights = dict(iter(lambda: sense(instance), None))
    assert list(nights) == [*earlier, last_night]
    assert nights[earlier[0]] == nights[earlier[1]] == {"landed_before_next_night": "WARN"}
    assert nights[last_night]["landed_before_next_night"] == "ERROR"


def test_the_daily_export_passes_only_when_it_is_complete(observatory, root, instance):
    observatory.observe(0.1, range(3))
    [request] = tick("ssp_daily_export", instance, datetime(2026, 5, 20, 12, 20, tzinfo=UTC))
    assert failing(execute("ssp_export", partition_key=request.partition_key)).keys() == {
        "window_is_complete"
    }
    observatory.replicate()
    assert failing(execute("ssp_export", partition_key=request.partition_key)) == {}
    assert len(parquet.read_table(root / str(NIGHT) / "unassociated_sources.parquet")) == 3


def test_expiry_fails_its_check_until_the_ppdb_has_the_old_rows(observatory, monkeypatch):
    monkeypatch.setenv("APDB_RETENTION_DAYS", "30")
    observatory.observe(0.1, range(3))
    assert failing(execute("apdb_expiry")).keys() == {"old_rows_are_in_ppdb"}
    observatory.replicate()
    result = execute("apdb_expiry")
    [materialization] = result.asset_materializations_for_node("apdb__retention_window")
    assert (failing(result), materialization.metadata["rows"].value) == ({}, 6)


def test_the_sensor_retries_a_refusal_spares_a_correction_and_refuses_a_late_one(
    observatory, drops, root, last_night
):
    night, visit = last_night, observatory.observe(0.1, range(3))
    first = drops.tables(range(3), {visit.source_id(0): 0})
    manifest = write_drop(root / str(night), night, first) / "manifest.json"

    def is_refused():
        return "drop_is_valid" in failing(execute("ssp_update", partition_key=str(night)))

    def state(seconds_later):
        later = datetime.fromtimestamp(manifest.stat().st_mtime + seconds_later, UTC)
        return dict(delivery.states(observatory.ppdb, later))[night]

    assert is_refused()
    assert state(1) == state(1700) != state(1900)
    observatory.replicate()
    assert not is_refused()

    correction = drops.tables(range(4))
    drops.apply(correction, night)
    assert not is_refused()
    drops.assert_stored("SSObject", correction["SSObject"])

    drops.apply(drops.tables(range(4)), day_obs.shift(night, 1))
    assert not is_refused()
    write_drop(root / str(night), night, drops.tables(range(5)))
    assert is_refused()
