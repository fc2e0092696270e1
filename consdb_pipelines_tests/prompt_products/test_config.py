"""Faults in files that people edit. None of these reaches a server."""

import pytest

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.config import open_apdb, read_ppdb_config

URL = "db_url: postgresql://me:hunter2@127.0.0.1:1/survey\n"
LOGIN = "- url: postgresql://127.0.0.1\n  password: hunter2\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write_file(variable, text):
        path = tmp_path / f"{variable}.yaml"
        path.touch(mode=0o600)
        path.write_text(text)
        monkeypatch.setenv(variable, str(path))

    write_file("PPDB_CONFIG", URL)
    write_file("APDB_CONFIG", f"{URL}implementation_type: sql\n")
    write_file("LSST_DB_AUTH", LOGIN)
    return write_file


def refusal(action):
    with pytest.raises(CannotRunError) as caught:
        action()
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{URL}```\n", "not valid YAML near line 2"),
        ("", "must be a YAML mapping whose implementation_type is sql"),
        ("schema_name: ppdb\n", "it has no 'db_url'"),
        (f"{URL}Schema-Name: ppdb\n", "write it as schema_name"),
    ],
)
def test_a_faulty_ppdb_config_names_its_cause(write, text, cause):
    write("PPDB_CONFIG", text)
    assert cause in refusal(read_ppdb_config)


def test_upstreams_other_keys_are_no_fault(write):
    write("PPDB_CONFIG", f"{URL}felis_schema: ApdbSchema\nuse_connection_pool: false\n")
    assert read_ppdb_config().schema == "public"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{URL}```\n", "not valid YAML near line 2"),
        (f"{URL}implementation_type: SQL\n", "implementation_type is sql or cassandra"),
        (f"{URL}implementation_type: sql\nenable_replica: hunter2\n", "enable_replica: Input should be"),
    ],
)
def test_a_faulty_apdb_config_names_its_cause(write, text, cause):
    write("APDB_CONFIG", text)
    assert cause in refusal(open_apdb().__enter__)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it must be a list"),
        (f"{LOGIN}```\n", "it is not valid YAML near line 3"),
        (LOGIN.replace("password", "Password"), "login 1 needs a password"),
        (LOGIN + LOGIN.replace("hunter2", "0123"), "login 2 needs a password, in quotes"),
    ],
)
def test_faulty_logins_are_blamed_on_their_own_file(write, text, cause):
    write("LSST_DB_AUTH", text)
    for action in (read_ppdb_config, open_apdb().__enter__):
        assert refusal(action).startswith(f"cannot use db-auth.yaml: {cause}")
