"""Drills in which a process, a server, a connection, a disk or a mount fails."""

import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from drills.site import Site

KILLS = {"run": 55, "watcher": 35, "daemon": 10}


def kills(directory: Path, seed: int) -> Iterator[str]:
    with Site(directory, seed) as site:
        site.start()
        victims = list(Counter(KILLS).elements())
        site.rng.shuffle(victims)
        for victim in victims:
            if victim == "run":
                site.wait_for(lambda: _kill_a_run(site), "a run to kill")
            elif victim == "watcher":
                site.carry_on(site.rng.uniform(0.1, 3))
                site.watcher.kill()
            else:
                site.catch_a_writer()
                site.daemon.kill(with_children=site.rng.random() < 0.5)
        yield f"kill -9 of {', '.join(f'the {name} {n} times' for name, n in KILLS.items())}: {site.settle()}"


def _kill_a_run(site: Site) -> bool:
    """At a random moment soon after it has taken its lock, if it lasts so long."""
    _, port = site.catch_a_writer()
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(site.daemon.process.pid).children(recursive=True):
            if any(end.laddr.port == port for end in process.net_connections("tcp")):
                time.sleep(site.rng.uniform(0, 0.3))
                process.kill()
                return True
    return False


def restarts(directory: Path, seed: int) -> Iterator[str]:
    with Site(directory, seed) as site:
        site.start()
        for database, how in (("consdb", signal.SIGQUIT), ("ppdb", signal.SIGINT), ("tsdb", signal.SIGQUIT)):
            backend, _ = site.catch_a_writer(database)
            with suppress(psutil.NoSuchProcess):
                psutil.Process(backend).parent().send_signal(how)
            site.carry_on(site.rng.uniform(1, 20))
            site.restart_postgres()
        yield f"PostgreSQL stopped during a write to each database, twice as by a crash: {site.settle()}"


def hangs(directory: Path, seed: int) -> Iterator[str]:
    with Site(directory, seed) as site:
        site.start(through_proxy=True)
        for database in site.writers:
            site.wait_for(lambda name=database: site.proxy.hang(site.catch_a_writer(name)[1]), "a connection")
        site.carry_on(10)
        yield f"a connection that holds the lock hangs, in each database: {site.settle()}"


def full_disk(directory: Path, seed: int) -> Iterator[str]:
    """Mounting a small file system takes root."""
    with Site(directory, seed) as site:
        site.disk.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=600m", "tmpfs", site.disk], check=True)
        site.callback(subprocess.run, ["umount", "--lazy", site.disk], check=True)
        site.start()
        site.catch_a_writer("consdb")
        filler = site.disk / "filler"
        with filler.open("wb", buffering=0) as stream:
            for _ in range(70):
                # Again and again, since the server frees a little whenever it fails.
                with suppress(OSError):
                    while stream.write(bytes(1 << 16)):
                        pass
                site.carry_on(1)
        filler.unlink()
        if not (site.disk / "postgres/data/postmaster.pid").exists():
            site.restart_postgres()
        assert "No space left" in (directory / "first/daemon.log").read_text(), "no run met the full disk"
        yield f"the server's disk is full for 70 s: {site.settle()}"


def lost_roots(directory: Path, seed: int) -> Iterator[str]:
    """The observatories go on writing to the storage that the deployment has lost sight of."""
    with Site(directory, seed) as site:
        site.start()
        site.carry_on(15)
        site.settle()
        counts = "SELECT count(*) FROM tsdb_base", "tsdb"
        before = site.query(*counts)
        site.carry_on(2)
        site.mount.unlink()
        site.carry_on(70)
        assert site.query(*counts) >= before, "rows went with the root"
        assert any("exposure" in fault for fault in site.differences()), "the loss held nothing up"
        site.mount.symlink_to(site.files)
        site.carry_on(5)
        yield f"all data roots vanish for 70 s: {site.settle()}"


def twin_deployments(directory: Path, seed: int) -> Iterator[str]:
    with Site(directory, seed) as site:
        site.start()
        site.deploy("second")
        site.carry_on(130)
        result = site.settle()
        statement = "SELECT status, count(*) FROM runs WHERE status IN ('SUCCESS', 'FAILURE') GROUP BY 1"
        runs = [dict(site.query(statement, name)) for name in ("first", "second")]
        assert all(outcomes.keys() == {"SUCCESS"} for outcomes in runs), runs
        yield f"two deployments make {runs[0]['SUCCESS']} and {runs[1]['SUCCESS']} good runs: {result}"
