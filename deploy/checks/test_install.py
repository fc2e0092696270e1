"""Installing what is committed into clean environments outside the checkout, as users and the image do."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from consdb_pipelines.local import conda
from consdb_pipelines_tests.support.command import events
from deploy.checks.containers import instructions, replaced
from deploy.checks.site import DEPLOY

REPOSITORY = DEPLOY.parent


def python(version):
    return conda.provide("python", version) / "python"


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def assert_is_the_demo(result):
    assert len(events(result.stderr)) == 8
    for finding in ("missing 90-98 (R22_S00 to R22_S22)", "4 chunks: 4 proven", "AIRMASS = 'high'"):
        assert finding in result.stdout


@pytest.fixture
def folder():
    """One that any user can enter, and that is removed at once: an environment takes a gigabyte."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.mark.parametrize("version", ["3.11", "3.13"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_its_demo_runs(source, version, folder):
    call(python(version), "-m", "venv", folder / "venv")
    pip, wanted = folder / "venv/bin/pip", f"git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        call(pip, "wheel", "--no-deps", "--wheel-dir", folder, REPOSITORY)
        [wanted] = folder.glob("*.whl")
    call(pip, "install", "--no-compile", wanted)
    assert_is_the_demo(call(folder / "venv/bin/consdb-pipelines", "demo", "--no-serve", cwd=folder))


def test_the_dockerfiles_build_steps_work_on_the_files_that_they_are_given(folder):
    [(version,)] = {(line.removeprefix("python:").partition("-")[0],) for line in instructions("FROM")}
    (context := folder / "source").mkdir()
    for line in (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines():
        if line.startswith("!"):
            call("cp", "--recursive", "--parents", line[1:], context, cwd=REPOSITORY)
    paths = {"/opt/venv": folder / "venv", "/opt/dagster": folder / "dagster"}
    variables = os.environ | {"PATH": f"{python(version).parent}:{os.environ['PATH']}"}
    for step in instructions("RUN")[:-1]:
        call("sh", "-c", replaced(step, paths), cwd=context, env=variables)
    shutil.rmtree(context)
    modules = "consdb_pipelines.definitions, consdb_pipelines.defs.celery_worker, dagster_k8s, psycopg2"
    call(folder / "venv/bin/python", "-c", f"import {modules}", cwd=folder)
    assert "CeleryRunLauncher" in (folder / "dagster/dagster.yaml").read_text()
    assert instructions("USER") == ["10001:10001"]


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_make_demo_needs_no_postgresql(user, folder):
    """Needs root. The machine's own PostgreSQL is hidden, in a mount namespace made for the command."""
    account = pwd.getpwnam(user)
    call("git", "clone", REPOSITORY, folder / "clone")
    call("chown", "--recursive", user, folder)
    certificates = {
        name: value for name, value in os.environ.items() if "CERT" in name or "CA_BUNDLE" in name
    }
    variables = certificates | {"HOME": str(folder), "PATH": f"{python('3.11').parent}:/usr/bin:/bin"}
    cache = folder / ".cache/consdb-pipelines"
    if user == "root":
        variables["CONSDB_PIPELINES_CACHE"] = str(cache)
    script = f"""
        if [ -d /usr/lib/postgresql ]; then mount -t tmpfs none /usr/lib/postgresql; fi
        exec setpriv --reuid {account.pw_uid} --regid {account.pw_gid} --clear-groups \
            make demo ARGS=--no-serve
    """
    assert_is_the_demo(call("unshare", "--mount", "sh", "-ec", script, cwd=folder / "clone", env=variables))
    assert list(cache.glob("postgresql-*/bin/initdb"))
