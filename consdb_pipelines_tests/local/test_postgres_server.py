from dataclasses import replace

import pytest

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.local import postgres_server
from consdb_pipelines_tests.support.nights import select


def test_conda_forges_server_is_used_where_the_machine_has_none(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(postgres_server, "_INSTALLED_ELSEWHERE", ())
    tmp_path.chmod(0o700)
    with postgres_server.running(tmp_path / "with space") as server, postgres.connect(server) as connection:
        assert "conda" in select(connection, "SELECT version()")[0][0]
        connection.execute("CREATE TABLE kept AS SELECT 1")

    # The data still opens after the machine has gained a PostgreSQL of its own.
    monkeypatch.undo()
    with postgres_server.running(tmp_path / "with space") as server, postgres.connect(server) as connection:
        assert select(connection, "TABLE kept") == [(1,)]
    with pytest.raises(CannotRunError, match="cannot connect"):
        postgres.connect(server)


def test_other_users_of_the_machine_cannot_log_in(server):
    with pytest.raises(CannotRunError, match="password"):
        postgres.connect(replace(server, password=None))
    with postgres.connect(server) as connection:
        assert select(connection, "SHOW listen_addresses") == [("127.0.0.1",)]
