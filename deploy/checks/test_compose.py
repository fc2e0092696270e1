"""The Compose file, and its services as processes: Celery workers on a real Redis."""

import json
import os
import shutil
import signal
import subprocess

import pytest
import redis

from consdb_pipelines import postgres
from consdb_pipelines.consdb.instruments import INSTRUMENTS
from consdb_pipelines.consdb.tables import TABLES
from consdb_pipelines.kpf import scan
from consdb_pipelines.local import conda, postgres_server
from consdb_pipelines.processes import LOOPBACK
from consdb_pipelines_tests.support.command import events, run, wait_for
from deploy.checks import site
from deploy.checks.containers import Machine, instructions
from deploy.checks.site import DEPLOY, PASSWORD, READER, WRITER

NIGHTS, KPF_NIGHTS = 30, 12
BACKFILL = """mutation ($parameters: LaunchBackfillParams!) {
  launchPartitionBackfill(backfillParams: $parameters) { __typename ... on PythonError { message } }
}"""
CHECK_COLOURS = """{
  assetNodeOrError(assetKey: {path: ["lsstcam", "ccdvisit1_quicklook"]}) { ... on AssetNode {
    assetCheckOrError(checkName: "ccdvisit1_quicklook_coverage") { ... on AssetCheck {
      partitionStatuses { ... on AssetCheckTimePartitionStatuses { ranges { startKey endKey status } } }
    } }
  } }
}"""


def resolved(directory, settings, *files, password=PASSWORD):
    shutil.copytree(DEPLOY, directory, ignore=shutil.ignore_patterns("*.env", "data", "config"))
    for name, variables in {
        ".env": {"DAGSTER_DB_PASSWORD": password},
        "settings.env": settings,
        "reader.env": site.logins(READER),
        "writer.env": site.logins(WRITER),
    }.items():
        (directory / name).write_text("".join(f"{key}={value}\n" for key, value in variables.items()))
    command = [conda.provide("docker-compose", "5") / "docker-compose", "--profile", "kpf"]
    command += [f"--file={name}" for name in ("compose.yaml", *files)]
    output = subprocess.check_output([*command, "config", "--format", "json"], cwd=directory)
    return json.loads(output)["services"]


def published(services):
    return {(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])}


def test_only_the_api_is_published_until_the_ui_is_asked_for(tmp_path):
    services = resolved(tmp_path / "plain", {})
    assert published(services) == {("api", LOOPBACK)}
    writers = {name for name, each in services.items() if WRITER in each.get("environment", {}).values()}
    assert writers == {"code", "worker", "watcher"}
    assert "DAGSTER_POSTGRES_URL" not in services["api"]["environment"]
    with_ui = resolved(tmp_path / "with_ui", {}, "compose.ui.yaml")
    assert published(with_ui) == {("api", LOOPBACK), ("webserver", LOOPBACK)}


def test_there_is_no_default_password(tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        resolved(tmp_path / "deploy", {}, password="")


def start_all(machine, services):
    """In the order of their dependencies. Returns each worker's process by its name."""
    image = machine.directory / "image"
    build = instructions("RUN")[2].replace("/opt/dagster", str(image))
    subprocess.run(machine.localised(build, "build"), shell=True, cwd=DEPLOY.parent, check=True)
    processes, probes, addresses = {}, [], set(services["daemon"]["environment"])
    for name in ("broker", "migrate", "code", "webserver", "daemon", "worker", "api", "watcher"):
        service = services.pop(name)
        variables = service.get("environment", {})
        for key in variables.keys() & addresses:
            variables[key] = machine.localised(variables[key], name)
        for number in range(service.get("deploy", {}).get("replicas", 1)):
            container = f"{name}-{number}"
            for file in image.iterdir():
                (machine.home(container) / file.name).write_text(
                    machine.localised(file.read_text(), container)
                )
            if name == "migrate":
                done = machine.run(container, service["command"], variables)
                assert done.returncode == 0, done.stderr
                continue
            processes[container] = machine.start(container, service["command"], variables)
            if probe := service.get("healthcheck"):
                probes.append((container, probe["test"][1:], variables))
                if name == "code":
                    machine.wait_for_probe(*probes.pop())
    assert list(services) == ["storage"]
    for probe in probes:
        machine.wait_for_probe(*probe)
    return {name: process for name, process in processes.items() if name.startswith("worker")}


def count(history, condition):
    return history.execute(f"SELECT count(*) FROM runs WHERE {condition}").fetchone()[0]


def process_of_a_backfill_run(history, tasks):
    latest = history.execute(
        "SELECT value FROM runs JOIN run_tags USING (run_id) WHERE status = 'STARTED'"
        " AND backfill_id IS NOT NULL AND key = 'dagster-celery/task_id' ORDER BY start_time DESC"
    ).fetchone()
    state = latest and json.loads(tasks.get(f"celery-task-meta-{latest[0]}"))
    return state and state["status"] == "STARTED" and state["result"]["pid"]


def test_two_workers_of_which_one_is_killed_give_one_machines_result(server, tmp_path, monkeypatch):
    nights = site.write_nights(tmp_path, NIGHTS, KPF_NIGHTS)
    alone, settings = site.set_up(server, "alone", tmp_path)
    settings |= site.logins(WRITER)
    assert run("consdb", "ingest", nights[0], nights[-1], **settings).returncode == 0
    assert run("tsdb", "ingest", nights[0], nights[-1], **settings).returncode == 0
    lines = events(run("consdb", "check", nights[0], "--through", nights[-1], **settings).stderr)
    expected = site.contents(alone)
    assert expected["cdb_lsstcam", "ccdexposure"][0] == NIGHTS * 4 * 205
    assert expected["public", "tsdb_base"][0] == KPF_NIGHTS * 4

    shared, settings = site.set_up(server, "shared", tmp_path)
    services = resolved(tmp_path / "deploy", settings)
    with postgres.connect(server) as admin:
        admin.execute(f"CREATE ROLE dagster SUPERUSER LOGIN PASSWORD '{PASSWORD}'")
    monkeypatch.setenv("PATH", f"{conda.provide('redis-server', '8')}:{os.environ['PATH']}")
    addresses = {
        "storage:5432": f"{LOOPBACK}:{server.port}",
        "redis://broker": f"redis://{LOOPBACK}",
        "code": LOOPBACK,
    }
    with (
        postgres.connect(postgres_server.ensure_database(server, "dagster")) as history,
        postgres.connect(shared) as destination,
        Machine(tmp_path / "containers", addresses) as machine,
        redis.Redis(LOOPBACK, machine.ports["6379"], db=1) as tasks,
    ):
        workers = start_all(machine, services)
        assets = [{"path": [name, table.name]} for name in INSTRUMENTS for table in TABLES]
        parameters = {"assetSelection": assets, "partitionNames": list(map(str, nights))}
        assert machine.graphql(BACKFILL, parameters=parameters) == {"__typename": "LaunchBackfillSuccess"}

        wait_for(lambda: count(history, "status = 'SUCCESS' AND backfill_id IS NOT NULL") >= NIGHTS / 2, 900)
        group = os.getpgid(wait_for(lambda: process_of_a_backfill_run(history, tasks)))
        assert group in [worker.pid for worker in workers.values()]
        os.killpg(group, signal.SIGKILL)
        scanned = scan.progress(destination).done

        finished = "SELECT FROM bulk_actions WHERE status = 'COMPLETED_SUCCESS'"
        wait_for(lambda: history.execute(finished).rowcount, 900)
        wait_for(lambda: scan.progress(destination).done == KPF_NIGHTS, 600)
        lost = count(history, "status = 'FAILURE'")
        logged = [events(machine.log(name).read_text()) for name in workers]
        print(
            f"Killed after {scanned} scanned nights. Lost {lost} runs. Logged {[*map(len, logged)]} events."
        )
        assert lost
        assert 0 < scanned < KPF_NIGHTS
        assert all(logged)
        assert {line for each in logged for line in each} == set(lines)
        assert site.contents(shared) == expected

        ranges = machine.graphql(CHECK_COLOURS)["assetCheckOrError"]["partitionStatuses"]["ranges"]
        colours = [
            each["status"]
            for night in nights
            for each in ranges
            if each["startKey"] <= str(night) <= each["endKey"]
        ]
        assert colours == ["FAILED", "SUCCEEDED", "SUCCEEDED"] * (NIGHTS // 3)
        [violation] = json.loads(machine.get(8080, f"/consdb/table_consistency/lsstcam/{nights[3]}"))
        assert violation["detectors"] == [3]
