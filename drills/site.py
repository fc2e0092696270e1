"""Three observatories that keep writing, their databases, and a deployment that nobody attends to."""

import os
import random
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import psycopg

from benchmarks.measuring import COMMAND, run
from consdb_pipelines import postgres, settings
from consdb_pipelines.defs.instance import open_instance
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import settings as kpf_settings
from consdb_pipelines.kpf.levels import LEVELS
from consdb_pipelines.local import dagster_services, postgres_server, prompt_databases
from consdb_pipelines.local.simulated_survey import SimulatedSurvey
from consdb_pipelines.prompt_products.chunks import tai_now
from drills.proxy import Proxy
from drills.services import Service
from drills.writers import FIRST_NIGHT, ConsDbWriter, KpfWriter, SurveyWriter

PATIENCE_SECONDS = 600
_REPOSITORY = Path(__file__).parent.parent


class Site(ExitStack):
    """One server holds the three destinations and Dagster's history. The APDB has another."""

    def __init__(self, directory: Path, seed: int, *, cassandra: tuple[int, int] | None = None) -> None:
        """`cassandra` is a port and a replication factor."""
        super().__init__()
        self.directory, self.rng, self._cassandra = directory, random.Random(seed), cassandra
        # The observatories write to `files`, which the deployment sees as `mount`.
        self.files, self.mount, self.disk = directory / "files", directory / "mount", directory / "disk"
        self.services: list[Service] = []
        self.is_writing, self._due, self._server_stack = True, {}, ExitStack()

    def start(self, *, through_proxy: bool = False) -> None:
        self.push(self._server_stack)
        self.restart_postgres()
        self.proxy = self.enter_context(Proxy(self.server.port)) if through_proxy else None
        entrance = replace(self.server, port=self.proxy.port) if self.proxy else self.server
        consdb, ppdb, tsdb = (
            postgres_server.ensure_database(entrance, n) for n in ("consdb", "ppdb", "tsdb")
        )
        for folder in ("consdb/headers", "consdb/quicklook", *(f"kpf/{level}" for level in LEVELS)):
            (self.files / folder).mkdir(parents=True)
        self.mount.symlink_to(self.files)
        (ended := self.directory / "ended").touch()
        os.environ |= settings.consdb_environment(consdb) | kpf_settings.environment(tsdb, self.mount / "kpf")
        os.environ |= {
            "CONSDB_HEADER_ROOT": str(self.mount / "consdb/headers"),
            "CONSDB_QUICKLOOK_ROOT": str(self.mount / "consdb/quicklook"),
            "CONSDB_FIRST_DAY_OBS": str(FIRST_NIGHT),
            "DRILL_ENDED_NIGHTS": str(ended),
            "APDB_CONFIG": str(self.directory / "apdb.yaml"),
            "PPDB_CONFIG": str(self.directory / "ppdb.yaml"),
            "PPDB_MIN_WAIT_SECONDS": "0",
            "PPDB_MAX_WAIT_SECONDS": "0",
        }
        prompt_databases.write_ppdb_config(self.directory / "ppdb.yaml", ppdb)
        self.survey = SurveyWriter(SimulatedSurvey(self._create_apdb(entrance)), self.rng)
        for domain in ("consdb", "ppdb", "tsdb"):
            run([COMMAND, domain, "init"], {})
        self.consdb = ConsDbWriter(self.files / "consdb", ended, self.rng)
        self.kpf = KpfWriter(self.files / "kpf", self.rng)
        self.writers = {"consdb": self.consdb, "ppdb": self.survey, "tsdb": self.kpf}
        self.daemon, self.watcher = self.deploy("first")

    def deploy(self, name: str) -> list[Service]:
        """A daemon with a history of its own, and a watcher."""
        storage = dagster_services.storage_url(postgres_server.ensure_database(self.server, name))
        os.environ |= (environment := dagster_services.prepare_home(self.directory / name, storage))
        open_instance().dispose()
        commands = {
            "daemon": ["dagster-daemon", "run", "-m", "drills.definitions", "-d", str(_REPOSITORY)],
            "watcher": ["consdb-pipelines", "tsdb", "watch"],
        }
        services = [
            self.enter_context(Service(command, self.directory / name / f"{role}.log", environment))
            for role, command in commands.items()
        ]
        self.services += services
        return services

    def restart_postgres(self) -> None:
        self._server_stack.close()
        self.server = self._server_stack.enter_context(postgres_server.running(self.disk / "postgres"))

    def query(self, statement: str, database: str = "postgres") -> list[tuple]:
        with postgres.connect(replace(self.server, name=database), label="drill") as connection:
            return connection.execute(statement).fetchall()

    def wait_for(self, condition: Callable[[], object], what: str, every: float = 0.02):
        """Meanwhile the observatories write, and dead services are started again."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline, f"stuck: waited {PATIENCE_SECONDS} s for {what}"
            for service in self.services:
                service.keep_alive()
            for writer in self.writers.values():
                if self.is_writing and time.monotonic() >= self._due.get(writer, 0):
                    writer.write()
                    self._due[writer] = time.monotonic() + writer.seconds_between
            time.sleep(every)
        return value

    def carry_on(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.wait_for(lambda: time.monotonic() >= end, "time to pass")

    def catch_a_writer(self, database: str | None = None) -> tuple[int, int]:
        """The server's process and the client's port, as soon as a run holds a writer's lock."""
        statement = (
            "SELECT pid, client_port FROM pg_locks JOIN pg_stat_activity USING (pid)"
            " WHERE locktype = 'advisory' AND granted AND application_name ~ '^dagster .*-'"
            " AND datname = coalesce(%s, datname)"
        )
        with postgres.connect(self.server, label="drill") as connection:
            return self.wait_for(lambda: connection.execute(statement, [database]).fetchone(), "a run")

    def differences(self) -> list[str]:
        found = []
        for name, writer in self.writers.items():
            with postgres.connect(replace(self.server, name=name), label="drill") as connection:
                found += writer.compare(connection)
        return found

    def settle(self) -> str:
        """Stop writing, and wait until every destination equals the record."""
        self.is_writing, start, left = False, time.monotonic(), ["the server is down"]

        def is_equal() -> bool:
            with suppress(CannotRunError, psycopg.OperationalError):
                left[:] = self.differences()
            return not left

        try:
            self.wait_for(is_equal, "the destinations to equal the record", every=3)
        except AssertionError as error:
            raise AssertionError("\n  ".join([str(error), *left])) from None
        self.is_writing = True
        return (
            f"{len(self.consdb.exposures)} exposures, {len(self.survey.sources):,} DiaSources and"
            f" {len(self.kpf.velocities)} observations are right after {time.monotonic() - start:.0f} s"
        )

    def _create_apdb(self, entrance):
        config, logins = self.directory / "apdb.yaml", self.directory / "db-auth.yaml"
        if self._cassandra:
            os.environ |= prompt_databases.write_logins(logins, [entrance])
            (port, copies), now = self._cassandra, tai_now().timestamp()
            span = (now - 86_400, now + 32 * 86_400)
            return prompt_databases.create_cassandra_apdb(
                config, port, "apdb", span, replication_factor=copies
            )
        source = self.enter_context(postgres_server.running(self.directory / "apdb"))
        os.environ |= prompt_databases.write_logins(logins, [entrance, source])
        return prompt_databases.create_sql_apdb(config, source)
