"""Child processes that never outlive this one."""

import ctypes
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from consdb_pipelines.errors import CannotRunError

LOOPBACK = "127.0.0.1"
START_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 30
_PR_SET_PDEATHSIG = 1
# Its input ends when this process dies. The child $1 then has $2 seconds to stop, before its group is killed.
_GUARD = """
read -r _
for _ in $(seq "$2"); do kill -0 "$1" || break; sleep 1; done
kill -s KILL -- "-$1"
"""


def free_port(preferred: int = 0, host: str = LOOPBACK) -> int:
    """The preferred port if nothing listens on it, else any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.create_server((host, preferred), family=family):
        if preferred:
            return preferred
    with socket.create_server((host, 0), family=family) as listener:
        return int(listener.getsockname()[1])


def remembered_port(record: Path) -> int:
    """The same port as last time, if it is free."""
    port = free_port(int(record.read_text() or 0) if record.exists() else 0)
    record.write_text(str(port))
    return port


def http_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def accepts_connections(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


@contextmanager
def supervised(command: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server for the length of the block, then interrupt it and kill whatever it leaves.

    It has a session of its own, so that Ctrl-C reaches only this process, which stops servers in order.
    """
    libc = ctypes.CDLL(None)

    def stop_with_parent() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if sys.platform == "linux":
            libc.prctl(_PR_SET_PDEATHSIG, signal.SIGINT)

    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=stop_with_parent, **options
    )
    with ExitStack() as stack:
        try:
            stack.enter_context(_guarded(process))
            yield process
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_TIMEOUT_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def _guarded(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Finish the stop if this process is killed: Dagster's daemon can hang once its storage has gone."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, "guard", str(process.pid), str(STOP_TIMEOUT_SECONDS)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    ) as guard:
        try:
            yield
        finally:
            guard.kill()


def wait_until_ready(process: subprocess.Popen[bytes], ready: Callable[[], bool], failure: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise CannotRunError(failure)
        time.sleep(0.05)


@contextmanager
def sole_owner(directory: Path) -> Iterator[None]:
    """Hold the directory against other processes, and unwind on SIGTERM and SIGHUP as on Ctrl-C."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotRunError(
                f"{directory} is in use: stop the other process, or choose another --dir"
            ) from None
        yield
