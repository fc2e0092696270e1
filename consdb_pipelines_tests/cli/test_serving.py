"""`demo` and `up`, with real servers and a real browser."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import suppress

from playwright.sync_api import expect

from consdb_pipelines import postgres
from consdb_pipelines.local import dagster_services, postgres_server
from consdb_pipelines.processes import free_port
from consdb_pipelines_tests.support.command import events, free_ports, run, service, wait_for
from consdb_pipelines_tests.support.nights import DAY, select


def materialize(page, url, asset, partitions):
    page.goto(f"{url}/assets/{asset}")
    page.get_by_role("button", name="Materialize").click()
    page.get_by_role("button", name="Confirm").click()
    page.get_by_role("button", name="Custom").click()
    selection = page.get_by_role("dialog").get_by_role("textbox").first
    selection.fill(partitions)
    selection.press("Enter")
    page.get_by_role("button", name=re.compile("^Launch")).click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def open_night_of_check(page, url, asset, check, day):
    page.goto(f"{url}/assets/{asset}?view=checks&checkDetail={check}")
    expect(page.get_by_role("tab", name="Execution history")).to_be_visible()
    page.get_by_role("tab", name="Partitions").last.click()
    page.get_by_text(str(day), exact=True).first.click()


def test_a_night_turns_green_in_the_demo_once_its_file_has_arrived(page, tmp_path):
    directory = tmp_path / "demo"
    first = run("demo", "--dir", directory, "--no-serve")
    assert (first.returncode, len(events(first.stderr))) == (0, 8)
    for finding in (
        "missing 90-98 (R22_S00 to R22_S22)",
        "truncated: section",
        "psf_sigma_meadian",
        "no exposures",
        "DiaSource: 50 missing",
        "4 chunks: 4 proven",
        "The APDB and the PPDB agree on all",
        "AIRMASS = 'high' is not a number",
        "_L1.fits\n    is truncated",
    ):
        assert finding in first.stdout
    [late] = (directory / "consdb/late").rglob("*.parquet")
    day, asset, check = late.parent.name, "lsstcam/ccdvisit1_quicklook", "ccdvisit1_quicklook_coverage"

    with service(tmp_path / "log", "demo", "--dir", directory, "--port", free_port()) as demo:
        url = demo.wait_for_url()
        # A second start reports the same and runs nothing.
        assert first.stdout in demo.output()
        assert events(demo.output()) == []
        rival = run("demo", "--dir", directory, "--no-serve")
        assert (rival.returncode, "is in use" in rival.stderr) == (1, True)

        page.goto(f"{url}/locations/consdb_pipelines/jobs/consdb_night/runs")
        # The nightly schedule adds runs and events of its own if the test spans 12:06 UTC.
        expect(page.get_by_text("Success", exact=True).nth(3)).to_be_visible()
        open_night_of_check(page, url, asset, check, day)
        expect(page.get_by_role("cell", name="21-24", exact=True)).to_be_visible()
        expect(page.get_by_text("Then materialize this night again")).to_be_visible()

        shutil.copytree(directory / "consdb/late", directory / "consdb/quicklook", dirs_exist_ok=True)
        materialize(page, url, asset, day)
        all_clear = f"INFO event=consdb_table_consistency_ok instrument=lsstcam day_obs={day}"
        wait_for(lambda: all_clear in events(demo.output()))

        def shows_the_new_result():
            open_night_of_check(page, url, asset, check, day)
            with suppress(AssertionError):
                expect(page.get_by_text("No exposure of 24 breaks this rule")).to_be_visible(timeout=5000)
                return True
            return False

        wait_for(shows_the_new_result)
        expect(page.get_by_text("Passed", exact=True)).to_be_visible()

        [*_, kpf_night] = re.findall(r"^kpf (\d+):", first.stdout, re.M)
        page.goto(f"{url}/assets/kpf/tsdb_observations?view=partitions&partition={kpf_night}")
        page.get_by_text("Show Markdown").click()
        expect(page.get_by_role("img", name="SNRSC548")).to_have_js_property("naturalWidth", 720)
        page.goto(f"{url}/locations/consdb_pipelines/jobs/kpf_live/runs")
        expect(page.get_by_text("Success", exact=True).first).to_be_visible()
        page.goto(re.search(r"the API are at (\S+)", demo.output())[1] + f"/nights/lsstcam/{day}")
        expect(page.locator(f'a[href^="{url}/"]').first).to_be_visible()

        # Checked before the stop, since Dagster prints one if that interrupts a code server's start.
        assert "Traceback" not in demo.output()
        assert demo.stop() == []
        assert demo.process.returncode == 0


def test_up_backfills_nights_with_a_read_only_role_and_its_storage_in_postgres(
    page, server, read_only_role, tmp_path, monkeypatch
):
    storage = postgres_server.ensure_database(server, "dagster_storage")
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", dagster_services.storage_url(storage).revealed)
    with service(tmp_path / "log", "up", "--dir", tmp_path / "state", *free_ports()) as up:
        url = up.wait_for_url()
        materialize(page, url, "latiss/exposure", f"[{DAY}...{DAY + 1}]")
        finished = f"SELECT count(*) FROM runs WHERE status = 'SUCCESS' AND partition <= '{DAY + 1}'"
        with postgres.connect(storage) as connection:
            wait_for(lambda: select(connection, finished) == [(2,)])
        for day in (DAY, DAY + 1):
            assert (
                f"WARNING event=consdb_table_consistency_no_data instrument=latiss day_obs={day}"
                in events(up.output())
            )
            open_night_of_check(page, url, "latiss/exposure", "exposure_id_encoding", day)
            expect(page.get_by_text(f"{day}: The night has no exposures")).to_be_visible()
        assert up.stop(signal.SIGTERM) == []
        assert server.password.revealed not in up.output()
    assert not (tmp_path / "state/postgres").exists()


def test_up_starts_without_its_databases_and_leaves_nothing_even_when_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("TSDBUSER", "operations")
    monkeypatch.setenv("TSDBPORT", str(free_port()))
    with service(tmp_path / "log", "up", "--dir", "state", *free_ports()) as up:
        up.wait_for_url()
        assert "ConsDB's schedule is stopped" in up.output()
        wait_for(lambda: "Waiting: cannot connect to database timeseriesopsdb" in up.output())
        script = re.search(r"another shell: (.*)", up.output())[1] + " && consdb-pipelines status --json"
        shown = subprocess.run(["sh", "-c", script], env={"PATH": os.defpath}, capture_output=True)
        assert json.loads(shown.stdout)["domains"]["dagster"]["reachable"]
        assert up.stop(signal.SIGKILL) == []


def test_up_names_what_stops_it(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = run("up", "--dir", tmp_path, "--port", taken.getsockname()[1])
    url = f"postgresql://postgres:hunter2@127.0.0.1:{server.port}/postgres"
    refused = run("up", "--dir", tmp_path, *free_ports(), DAGSTER_POSTGRES_URL=url)
    for result, cause in ((busy, "is in use"), (refused, "password authentication failed")):
        assert (result.returncode, cause in result.stderr, "hunter2" in result.stderr) == (1, True, False)
