"""The installed command, run as an operator runs it."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from consdb_pipelines.processes import free_port

COMMAND = str(Path(sys.executable).with_name("consdb-pipelines"))
_LOG_LINE = re.compile(
    r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} (\w+) lsst\.consdb\.daily_consistency_check (.*)$", re.M
)


def run(*arguments, **environment):
    result = subprocess.run(
        [COMMAND, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def free_ports():
    """Options for `up`."""
    return "--port", free_port(), "--api-port", free_port()


def events(log):
    """Each event's level and text, from lines with exactly the prefix that Rubin's own job writes."""
    found = [f"{level} {text}" for level, text in _LOG_LINE.findall(log)]
    assert len(found) == log.count("event=consdb_"), log
    return found


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


def survivors(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process.cmdline())
    return alive


class Service:
    """`demo` or `up`, with its output in a file."""

    def __init__(self, process, log):
        self.process, self._log = process, log

    def output(self):
        return self._log.read_text()

    def wait_for_url(self):
        def announced():
            assert self.process.poll() is None, self.output()
            return re.search(r"Dagster is at (http://127\.0\.0\.1:\d+)", self.output())

        return wait_for(announced)[1]

    def stop(self, how=signal.SIGINT):
        """Signal it as a terminal would, and return the processes that it leaves."""
        descendants = psutil.Process(self.process.pid).children(recursive=True)
        assert len(descendants) > 2
        os.killpg(self.process.pid, how)
        self.process.wait(90)
        with suppress(AssertionError):
            wait_for(lambda: not survivors(descendants), seconds=90 if how == signal.SIGKILL else 10)
        return survivors(descendants)


@contextmanager
def service(log, *arguments, **environment):
    with log.open("w") as output:
        process = subprocess.Popen(
            [COMMAND, *map(str, arguments)],
            env=os.environ | environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
            cwd=log.parent,
            # A shell that runs the tests in the background has them ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield Service(process, log)
    finally:
        process.terminate()
        process.wait(90)
