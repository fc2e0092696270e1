"""Processes that are started again when they die, as a container platform would."""

import os
import signal
import sysconfig
from contextlib import ExitStack
from pathlib import Path

from consdb_pipelines.processes import supervised

_SCRIPTS = Path(sysconfig.get_path("scripts"))


class Service(ExitStack):
    def __init__(self, command: list[str], log: Path, environment: dict[str, str]) -> None:
        super().__init__()
        self._command, self._log = [_SCRIPTS / command[0], *command[1:]], log
        self._environment, self.process = environment, None

    def keep_alive(self) -> None:
        if not self.process or self.process.poll() is not None:
            with self._log.open("a") as output:
                options = {"stdout": output, "stderr": output, "cwd": self._log.parent}
                started = supervised(self._command, env=os.environ | self._environment, **options)
                self.process = self.enter_context(started)

    def kill(self, *, with_children: bool = False) -> None:
        (os.killpg if with_children else os.kill)(self.process.pid, signal.SIGKILL)
        self.process.wait()
