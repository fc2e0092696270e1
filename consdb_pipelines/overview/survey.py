"""Asking every configured domain how it stands, all at once and against a deadline."""

import copy
import importlib
import threading
import time
from collections.abc import Callable

import psycopg

from consdb_pipelines import postgres, settings
from consdb_pipelines.errors import CannotRunError, UsageError
from consdb_pipelines.kpf import settings as kpf_settings
from consdb_pipelines.overview.standing import Standing

# However long the libraries took to load, a server has this long to answer.
LEAST_WAIT_SECONDS = 1.5


def _domains() -> list[Standing]:
    """Each is probed by the module `<name>_probe`. With half of its settings, a probe names the rest."""
    replication = ("APDB_CONFIG", "PPDB_CONFIG")
    return [
        Standing("consdb", "ConsDB", "DB_HOST, DB_USER and DB_NAME", settings.consdb_is_configured()),
        Standing(
            "replication", "APDB to PPDB", " and ".join(replication), any(map(settings.text, replication))
        ),
        Standing("tsdb", "KPF TSDB", "TSDBUSER and TSDBSERVER", kpf_settings.is_configured()),
        Standing("dagster", "Dagster", "DAGSTER_POSTGRES_URL", bool(settings.dagster_storage_url())),
    ]


def _load_probe(standing: Standing) -> Callable[[Standing], None]:
    """On demand, because replication's libraries take seconds to import."""
    probe: Callable[[Standing], None] = importlib.import_module(f"{__package__}.{standing.name}_probe").probe
    return probe


class _Inquiry(threading.Thread):
    def __init__(self, standing: Standing) -> None:
        super().__init__(daemon=True)
        self.standing, self._probe = standing, _load_probe(standing)
        self.start()

    def run(self) -> None:
        try:
            self._probe(self.standing)
        except (CannotRunError, UsageError, psycopg.Error, OSError) as error:
            self.standing.error = postgres.explain(error)
        except Exception as error:
            self.standing.error = f"the probe failed with {type(error).__name__}"
            raise

    def answer(self, deadline: float) -> Standing:
        self.join(max(0, deadline - time.monotonic()))
        unfinished = self.is_alive()
        standing = copy.deepcopy(self.standing)
        if unfinished:
            standing.error = (
                f"{standing.server} did not answer in time. Check the settings, and that it is up"
            )
        return standing


class Surveyor:
    """A probe that is still under way is shared, so a server that hangs ties up only one connection."""

    def __init__(self) -> None:
        self._inquiries: dict[str, _Inquiry] = {}
        self._lock = threading.Lock()

    def survey(self, seconds: float) -> list[Standing]:
        start, domains = time.monotonic(), _domains()
        with self._lock:
            # The probe that is slow to import starts last.
            for domain in sorted(domains, key=lambda domain: domain.name == "replication"):
                earlier = self._inquiries.get(domain.name)
                if domain.configured and not (earlier and earlier.is_alive()):
                    self._inquiries[domain.name] = _Inquiry(domain)
            inquiries = dict(self._inquiries)
        deadline = max(start + seconds, time.monotonic() + LEAST_WAIT_SECONDS)
        standings = {
            domain.name: inquiries[domain.name].answer(deadline) if domain.configured else domain
            for domain in domains
        }
        for name, moment in standings["dagster"].successes_of_others.items():
            if standings[name].configured:
                standings[name].last_success = moment
        return list(standings.values())
