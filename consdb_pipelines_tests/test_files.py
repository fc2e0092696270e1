"""Roots on a real S3 server."""

import socket
import subprocess

import pytest
from pyarrow import fs

from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.errors import BadFileError, CannotRunError
from consdb_pipelines.files import Root
from consdb_pipelines.local import conda
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines.processes import LOOPBACK, free_port, supervised, wait_until_ready
from consdb_pipelines_tests.support.command import run
from consdb_pipelines_tests.support.nights import DAY

KEY, SECRET = "test-key", "test-secret-key"


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("s3"), free_port()
    command = [
        conda.provide("minio-server", "2025") / "minio",
        "server",
        "--address",
        f"{LOOPBACK}:{port}",
        directory,
    ]
    environment = {
        "HOME": str(tmp_path_factory.mktemp("s3_home")),
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    endpoint = f"http://{LOOPBACK}:{port}"
    client = fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )

    def bucket_is_made():
        try:
            client.create_dir("bucket")
        except OSError:
            return False
        return True

    with supervised(command, env=environment, stdout=subprocess.DEVNULL) as process:
        wait_until_ready(process, bucket_is_made, "the S3 server did not start")
        yield endpoint, client


@pytest.fixture
def s3(s3_server, monkeypatch):
    endpoint, client = s3_server
    monkeypatch.setenv("S3_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    return client


def test_a_night_loads_from_s3(s3, database, tmp_path):
    night = SimulatedNight(tmp_path, LSSTCAM, DAY, ["science"] * 12)
    night.write()
    # One root is a whole bucket, the other a prefix. As at Rubin, there are no objects for folders.
    for root, prefix in ((night.header_root, "bucket"), (night.quicklook_root, "bucket/quick look")):
        for path in root.rglob("*.*"):
            with s3.open_output_stream(f"{prefix}/{path.relative_to(root)}") as stream:
                stream.write(path.read_bytes())

    result = run(
        "consdb",
        "ingest",
        DAY,
        CONSDB_HEADER_ROOT="s3://bucket",
        CONSDB_QUICKLOOK_ROOT="s3://bucket/quick look/",
    )
    assert result.returncode == 0, result.stderr
    assert f"lsstcam {DAY}: 16 files, 0 problems" in result.stdout
    assert f"lsstcam {DAY}: 12 exposures, 0 violations" in run("consdb", "check", DAY).stdout


@pytest.mark.parametrize("location", ["s3://no-such-bucket", "s3://bucket/no/such/prefix"])
def test_a_mistyped_location_is_not_an_empty_night(s3, location):
    with pytest.raises(CannotRunError, match="is not a folder"):
        Root(location)


def test_refused_credentials_cannot_run_and_stay_secret(s3, database):
    result = run(
        "consdb", "ingest", DAY, CONSDB_HEADER_ROOT="s3://bucket", AWS_SECRET_ACCESS_KEY="wrong-secret"
    )
    assert result.returncode == 1
    assert "cannot read s3://bucket" in result.stderr
    assert "wrong-secret" not in result.stdout + result.stderr


def test_a_server_that_is_down_cannot_run(s3, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind((LOOPBACK, 0))
        monkeypatch.setenv("S3_ENDPOINT_URL", f"http://{LOOPBACK}:{unanswered.getsockname()[1]}")
        with pytest.raises(CannotRunError, match="cannot read s3://bucket"):
            Root("s3://bucket")


def test_a_password_in_a_root_is_not_repeated():
    with pytest.raises(CannotRunError) as raised:
        Root("s3://user:hunter2@bucket")
    assert "hunter2" not in str(raised.value)


def test_a_vanished_file_is_a_bad_file_but_a_vanished_root_cannot_run(tmp_path):
    (path := tmp_path / "root/night/file").parent.mkdir(parents=True)
    path.write_text("data")
    [file] = Root(str(tmp_path / "root")).files_in("night")
    path.unlink()
    with pytest.raises(BadFileError, match="cannot be read"):
        file.read(100)
    (tmp_path / "root").rename(tmp_path / "unmounted")
    with pytest.raises(CannotRunError, match="is not a folder"):
        file.read(100)
