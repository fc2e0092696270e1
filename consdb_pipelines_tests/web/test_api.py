import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import psycopg
import pytest

from consdb_pipelines import postgres, settings
from consdb_pipelines.consdb.instruments import LATISS
from consdb_pipelines.consdb.schemas import create_schema
from consdb_pipelines.local import postgres_server
from consdb_pipelines.web.database import POOL_SIZE
from consdb_pipelines_tests.support.command import run
from consdb_pipelines_tests.support.nights import DAY, select
from consdb_pipelines_tests.support.site import serving
from consdb_pipelines_tests.web.conftest import MARKUP, RAFT_R14

API = "/consdb/table_consistency"


def test_a_night_is_a_bare_array_by_rule_and_seq_num(site):
    answer = site.get(f"{API}/LSSTCam/{DAY}")
    assert (answer.status, answer.headers["X-Exposure-Count"]) == (200, "6")
    assert "X-Nights-Without-Exposures" not in answer.headers
    assert [(each["rule"], each["seq_num"], each["detectors"]) for each in answer.json()] == [
        ("ccdvisit1_quicklook_coverage", 2, [*RAFT_R14]),
        ("ccdvisit1_quicklook_coverage", 3, [*RAFT_R14]),
        ("ccdvisit1_quicklook_coverage", 4, [0, *RAFT_R14]),
        ("ccdvisit1_quicklook_coverage", 6, [40]),
        ("no_guider_products", 1, [189]),
        ("visit1_quicklook_coverage", 5, []),
    ]
    assert list(answer.json()[0]) == ["rule", "day_obs", "seq_num", "detail", "detectors"]
    assert answer.json()[3]["acknowledged"] == f"left out {MARKUP}"


def test_a_range_gives_what_the_command_gives(site):
    answer = site.get(f"{API}/lsstcam/{DAY - 2}?through={DAY + 2}")
    command = run(
        "consdb", "check", DAY - 2, "--through", DAY + 2, "--json", INSTRUMENTS="lsstcam", **site.variables
    )
    assert [{"instrument": "lsstcam", **each} for each in answer.json()] == json.loads(command.stdout)
    assert len(answer.json()) == 7
    assert answer.headers["X-Nights-Without-Exposures"] == f"{DAY - 2},{DAY + 1}"


def test_a_header_tells_an_empty_night_from_a_clean_one(site):
    clean, empty = (site.get(f"{API}/latiss/{day}") for day in (DAY, DAY + 1))
    assert (clean.status, clean.json(), empty.status, empty.json()) == (200, [], 200, [])
    assert (clean.headers["X-Exposure-Count"], empty.headers["X-Exposure-Count"]) == ("1", "0")
    assert clean.headers["X-Nights-Without-Exposures"] is None
    assert empty.headers["X-Nights-Without-Exposures"] == str(DAY + 1)


def test_wrong_requests_are_refused_as_todays_clients_expect(site):
    unknown, no_day = site.get(f"{API}/ComCam/{DAY}"), site.get(f"{API}/lsstcam")
    assert (unknown.status, unknown.json()) == (
        404,
        {"message": "Invalid instrument", "value": "ComCam", "valid": ["lsstcam", "latiss"]},
    )
    assert (no_day.status, no_day.json()) == (404, {"detail": "Not Found"})
    for day, kind, place in [
        ("abc", "int_parsing", ["path", "day_obs"]),
        ("2026-05-19", "int_parsing", ["path", "day_obs"]),
        *[(day, "day_obs", ["path", "day_obs"]) for day in (20261399, 20260229, 260519, -1, "9" * 40)],
        ("20260501?through=20260532", "day_obs", ["query", "through"]),
        ("20260501?through=20260601", "day_range", ["query", "through"]),
        ("20260501?through=20260430", "day_range", ["query", "through"]),
    ]:
        answer = site.get(f"{API}/lsstcam/{day}")
        [error] = answer.json()["detail"]
        assert (answer.status, error["type"], error["loc"]) == (422, kind, place), day
    assert site.get(f"{API}/lsstcam/20260501?through=20260531").status == 200
    assert site.get(f"{API}/lsstcam/{DAY}", "POST").status == 405


def test_a_faulty_file_of_known_gaps_marks_nothing_and_says_why(site):
    site.gaps.write_text(site.gaps.read_text() + '"détecteurs\\r\\n☃" = 1\n')
    answer = site.get(f"{API}/lsstcam/{DAY + 2}")
    assert [each.get("acknowledged") for each in answer.json()] == [None]
    assert answer.headers["X-Acknowledgements-Error"].startswith("gaps.toml, line 8: ")


def test_openapi_describes_what_is_sent(site):
    document = site.get("/openapi.json").json()
    answer = site.get(f"{API}/lsstcam/{DAY}?through={DAY + 1}")
    responses = document["paths"][API + "/{instrument}/{day_obs}"]["get"]["responses"]
    assert set(responses) == {"200", "404", "422", "503"}
    sent = {name.lower() for name in answer.headers if name.lower().startswith(("x-exp", "x-nights"))}
    assert len(sent) == 2
    assert sent < {name.lower() for name in responses["200"]["headers"]}
    assert set(document["components"]["schemas"]["Violation"]["properties"]) == set().union(*answer.json())


def test_twenty_clients_are_all_answered_through_a_few_connections(site, server):
    path, counter = f"{API}/lsstcam/{DAY}", ("http_requests_total", "table_consistency", "200")
    expected, before = site.get(path).text, site.metrics()[counter]
    with ThreadPoolExecutor(20) as clients:
        answers = list(clients.map(site.get, [path] * 100))
    assert {(answer.status, answer.text) for answer in answers} == {(200, expected)}
    assert site.metrics()[counter] == before + 100
    with postgres.connect(server) as admin:
        query = "SELECT state FROM pg_stat_activity WHERE application_name = 'consdb-pipelines serve'"
        states = select(admin, query)
    assert (set(states), len(states) <= POOL_SIZE + 1) == ({("idle",)}, True)


def test_an_outage_is_503_without_details_and_ends_by_itself(tmp_path):
    paths = (f"{API}/latiss/{DAY}", f"/nights/latiss/{DAY}", "/readyz")
    with ExitStack() as stack:
        with postgres_server.running(tmp_path / "postgres", configuration={"fsync": "off"}) as database:
            with postgres.connect(database) as connection:
                create_schema(connection, LATISS)
            variables = settings.consdb_environment(database) | {"INSTRUMENTS": "latiss"}
            site = stack.enter_context(serving(tmp_path, **variables))
            with ThreadPoolExecutor(20) as clients:
                assert {answer.status for answer in clients.map(site.get, paths * 10)} == {200}

        answers = [site.get(path) for path in (*paths, "/", "/metrics", "/healthz")]
        assert [answer.status for answer in answers] == [503, 503, 503, 200, 200, 200]
        assert (list(answers[0].json()), answers[0].headers["Retry-After"]) == (["message"], "5")
        for private in (database.host, database.password.revealed, "SELECT", "postgres"):
            assert all(private not in answer.text for answer in answers)
        metrics = site.metrics()
        assert metrics["reachable", "consdb"] == 0
        assert not any(key[0] == "violations" for key in metrics)

        with postgres_server.running(tmp_path / "postgres"):
            assert [site.get(path).status for path in paths] == [200] * 3
            assert site.metrics()["reachable", "consdb"] == 1
        # No request sees this second outage, so the pool holds dead connections.
        with postgres_server.running(tmp_path / "postgres"):
            assert [site.get(path).status for path in paths] == [200] * 3
    assert "Connection refused" in site.service.output()
    assert database.password.revealed not in site.service.output()


def test_a_slow_or_frozen_database_is_503_and_live_changes_show(connection, read_only_role, tmp_path):
    path = f"{API}/latiss/{DAY}"
    with serving(tmp_path, CONSDB_QUERY_TIMEOUT_SECONDS="1") as site:
        assert site.get(path).json() == []
        with connection.transaction():
            connection.execute(
                "INSERT INTO cdb_latiss.exposure (exposure_id, exposure_name, controller, day_obs, seq_num)"
                f" VALUES ({DAY}00001, 'name', 'O', {DAY}, 1); LOCK cdb_latiss.exposure"
            )
            start, answer = time.monotonic(), site.get(path)
            assert (answer.status, answer.json()) == (503, {"message": "The database did not answer in time"})
            assert time.monotonic() - start < 10
        assert [each["rule"] for each in site.get(path).json()] == ["ccdexposure_completeness"]

        [(pid,)] = select(
            connection,
            "SELECT pid FROM pg_stat_activity"
            " WHERE application_name = 'consdb-pipelines serve' AND datname = current_database()",
        )
        psutil.Process(pid).suspend()
        try:
            assert (site.get("/readyz").status, site.get("/healthz").status) == (503, 200)
        finally:
            psutil.Process(pid).resume()
        assert site.get("/readyz").status == 200


def test_the_transaction_of_a_request_cannot_write(connection):
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction), postgres.read_only(connection, 1):
        connection.execute("DELETE FROM cdb_latiss.exposure")


def test_with_no_settings_it_serves_on_loopback_and_stops_cleanly(tmp_path):
    with serving(tmp_path) as site:
        answer = site.get(f"{API}/latiss/{DAY}")
        assert (answer.status, answer.json()) == (503, {"message": "ConsDB is not configured on this server"})
        assert (site.get("/readyz").status, site.metrics()["configured", "consdb"]) == (200, 0)
        sockets = psutil.Process(site.service.process.pid).net_connections()
        assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
        site.service.process.send_signal(signal.SIGTERM)
        assert site.service.process.wait(30) == 0


def test_serve_names_what_stops_it():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = ("serve", "--port", taken.getsockname()[1])
        busy, login = run(*arguments), run(*arguments, CONSDB_DAGSTER_URL="http://me:hunter2@127.0.0.1")
    assert (busy.returncode, "in use" in busy.stderr) == (1, True)
    assert (login.returncode, "without a login" in login.stderr, "hunter2" in login.stderr) == (
        2,
        True,
        False,
    )
