"""The `ppdb` and `apdb` commands, beside upstream's tool and beside themselves."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks import peer
from consdb_pipelines import postgres
from consdb_pipelines.local import prompt_databases
from consdb_pipelines.processes import free_port
from consdb_pipelines_tests.support.command import COMMAND, run, wait_for
from consdb_pipelines_tests.support.observatory import NIGHT, chunk
from consdb_pipelines_tests.support.prompt_fixtures import CASSANDRA, both_backends, on


def outcome(*arguments, **environment):
    result = run(*arguments, **environment)
    return result.returncode, result.stdout + result.stderr


def test_a_night_from_copy_to_deletion(observatory):
    observatory.sql("DROP SCHEMA ppdb CASCADE")
    assert "create it with `consdb-pipelines ppdb init`" in outcome("ppdb", "replicate")[1]
    assert [outcome("ppdb", "init") for _ in range(2)] == [
        (0, "ppdb: created\n"),
        (0, "ppdb: already there\n"),
    ]
    observatory.sql('ALTER TABLE "DiaSource" ADD CONSTRAINT sane CHECK (x < 1e6)')
    visit = observatory.visit(0.1, range(3))
    visit.sources.loc[1, "x"] = np.inf
    observatory.store(visit)
    observatory.observe(1.1, range(3))
    status, text = outcome("ppdb", "replicate")
    assert (status, "6 DiaObject, 5 DiaSource, 6 DiaForcedSource" in text) == (3, True)

    source_id = visit.source_id(1).diaSourceId
    assert f"1: chunk {chunk(0)} DiaSource diaSourceId={source_id}: " in outcome("ppdb", "quarantine")[1]
    assert outcome("ppdb", "quarantine", "retry") == (3, "0 went through, 1 still held.\n")
    assert outcome("ppdb", "quarantine", "dismiss", "--reason", "all")[0] == 2
    assert outcome("ppdb", "quarantine", "dismiss", 1, "--reason", "bad\nfit") == (0, "Dismissed 1 item.\n")
    [item] = json.loads(outcome("ppdb", "quarantine", "list", "--all", "--json")[1])
    assert (item["content"]["diaSourceId"], item["content"]["x"]) == (source_id, "Infinity")
    assert item["dismissed_because"] == "bad\nfit"

    observatory.sql('UPDATE "DiaForcedSource" SET ra = 0 WHERE visit = 2')
    status, text = outcome("ppdb", "verify")
    assert (status, f"chunk {chunk(1)} DiaForcedSource: 0 missing, 3 changed" in text) == (3, True)
    status, text = outcome("apdb", "prune-chunks", APDB_PRUNE_AFTER_DAYS="0")
    assert (status, f"chunk {chunk(0)}: would be deleted" in text) == (3, True)
    assert outcome("ppdb", "verify", "--repair")[0] == 0
    assert len(observatory.apdb.chunks()) == 2
    assert outcome("apdb", "prune-chunks", "--yes", APDB_PRUNE_AFTER_DAYS="0")[0] == 0
    assert observatory.apdb.chunks() == []
    assert outcome("ppdb", "verify", NIGHT)[1].endswith("2 chunks: 2 proven, 0 with faults.\n")


@both_backends
def test_upstreams_tool_and_ours_take_over_from_each_other(observatory):
    def upstream(program, *arguments):
        # It does not look the PPDB up in db-auth.yaml.
        environment = os.environ | {"PGPASSWORD": observatory.database.password.revealed}
        subprocess.run([peer.programs() / program, *arguments], env=environment, check=True)

    def upstream_replicates():
        configs = (os.environ["APDB_CONFIG"], os.environ["PPDB_CONFIG"])
        upstream("ppdb-replication", "run", "--exit-on-empty", *configs)

    def layout():
        return observatory.sql(
            "SELECT indexdef FROM pg_indexes WHERE schemaname = 'ppdb' AND indexname !~ '^pipelines'"
            " UNION ALL "
            "SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, character_maximum_length)"
            " FROM information_schema.columns WHERE table_schema = 'ppdb' AND table_name !~ '^pipelines'"
            " UNION ALL SELECT name || value FROM metadata ORDER BY 1"
        )

    ours = layout()
    observatory.sql("DROP SCHEMA ppdb CASCADE")
    url = prompt_databases.url_of(observatory.database)
    upstream("ppdb-cli", "create-sql", "-s", "ppdb", url, os.environ["PPDB_CONFIG"])
    assert layout() == ours

    first = observatory.observe(0.1, range(5))
    observatory.withdraw(1.1, first, 0)
    upstream_replicates()
    assert observatory.stored("DiaSource").keys() == observatory.expected()["DiaSource"].keys()
    observatory.observe(0.2, [6])
    observatory.observe(2.1, range(3))
    assert outcome("ppdb", "replicate")[0] == 0
    observatory.assert_right()

    observatory.observe(3.1, range(1, 4))
    observatory.withdraw(4.1, first, 1)
    observatory.close_object(4.2, first, 4)
    upstream_replicates()
    observatory.assert_right()
    assert observatory.replicate() == [3, 4]
    assert observatory.prune() == {number: [] for number in range(5)}
    observatory.assert_right()


@both_backends
def test_kill_9_at_each_write_and_a_second_replicator_lose_and_double_nothing(observatory):
    visit = observatory.observe(0.1, range(5))
    observatory.withdraw(0.2, visit, 0)
    observatory.observe(1.1, range(5))
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"

    def start():
        return subprocess.Popen([COMMAND, "ppdb", "replicate"], stdout=subprocess.DEVNULL)

    with postgres.connect(observatory.database) as blocker:
        for table in ("DiaSource", "pipelines_updates", "PpdbReplicaChunk"):
            with blocker.transaction():
                blocker.execute(f'LOCK ppdb."{table}" IN SHARE MODE')
                with start() as victim:
                    wait_for(lambda: observatory.sql(waiting) == [(1,)])
                    victim.kill()
            assert observatory.stored("DiaObject") == {}
        with blocker.transaction():
            blocker.execute('LOCK ppdb."DiaSource" IN SHARE MODE')
            rivals = [start(), start()]
            wait_for(lambda: observatory.sql(waiting) == [(2,)])
    assert [rival.wait() for rival in rivals] == [0, 0]
    assert observatory.held() == []
    observatory.assert_right()


@on(CASSANDRA)
def test_each_wrong_setting_is_one_line_without_the_secret(observatory, tmp_path):
    def file_with(text, mode=0o600):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml"
        path.write_text(text)
        path.chmod(mode)
        return str(path)

    logins = Path(os.environ["LSST_DB_AUTH"]).read_text()
    closed = f"db_url: postgresql://me:hunter2@127.0.0.1:{free_port()}/ppdb"
    cases = {
        "set PPDB_CONFIG": {"PPDB_CONFIG": ""},
        "cannot read APDB_CONFIG": {"APDB_CONFIG": str(tmp_path / "absent.yaml")},
        "is not a file as apdb-cli writes them": {"APDB_CONFIG": file_with("db_url: [hunter2")},
        "cannot connect to database ppdb": {"PPDB_CONFIG": file_with(closed)},
        "must be like postgresql://": {"PPDB_CONFIG": file_with("db_url: sqlite:///hunter2.db")},
        "db_url of PPDB_CONFIG": {
            "PPDB_CONFIG": file_with("db_url: postgresql://me:a@b/hunter2@127.0.0.1/ppdb")
        },
        "incorrect permissions": {"LSST_DB_AUTH": file_with(logins, 0o644)},
        "cannot use Cassandra": {
            "LSST_DB_AUTH": file_with(logins.replace('"password": "cassandra"', '"password": "hunter2"'))
        },
    }
    for words, environment in cases.items():
        status, text = outcome("ppdb", "replicate", **environment)
        assert (status, words in text, "hunter2" in text, text.count("\n")) == (1, True, False, 1), text


@pytest.mark.parametrize("value", ["soon", "-1", "nan"])
def test_an_impossible_wait_is_wrong_usage(value):
    status, text = outcome("ppdb", "replicate", PPDB_MAX_WAIT_SECONDS=value)
    assert (status, "PPDB_MAX_WAIT_SECONDS must be a number" in text) == (2, True)
