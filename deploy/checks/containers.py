"""Containers' commands as processes: the same words, but for addresses, ports and the image's paths."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from consdb_pipelines.processes import LOOPBACK, free_port, supervised
from deploy.checks.site import DEPLOY

START_SECONDS = 300


def instructions(keyword):
    """The arguments of each of the Dockerfile's instructions of one kind."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    return re.findall(rf"^{keyword} (.*)", text, re.MULTILINE)


def replaced(text, replacements):
    words = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(rf"(?<![\w-])({words})(?![\w-])", lambda found: str(replacements[found[0]]), text)


class Machine(ExitStack):
    """Stands in for a container engine. This checkout's environment is the image's /opt/venv."""

    def __init__(self, directory, addresses):
        super().__init__()
        self.directory = directory
        self.ports = {port: free_port() for port in ("3000", "4000", "6379", "8080")}
        self._replacements = {"0.0.0.0": LOOPBACK, "/opt/venv": sys.prefix, **self.ports, **addresses}

    def localised(self, text, container):
        return replaced(text, {"/opt/dagster": self.home(container), **self._replacements})

    def home(self, container):
        (path := self.directory / container / "dagster").mkdir(parents=True, exist_ok=True)
        return path

    def log(self, container):
        return self.home(container).with_name("log")

    def run(self, container, command, variables):
        options = self._options(container, variables)
        words = [self.localised(word, container) for word in command]
        return subprocess.run(words, capture_output=True, text=True, timeout=START_SECONDS, **options)

    def start(self, container, command, variables):
        output = self.enter_context(self.log(container).open("w"))
        words = [self.localised(word, container) for word in command]
        options = self._options(container, variables)
        return self.enter_context(supervised(words, stdout=output, stderr=output, **options))

    def wait_for_probe(self, container, command, variables):
        deadline = time.monotonic() + START_SECONDS
        while (result := self.run(container, command, variables)).returncode:
            assert time.monotonic() < deadline, result.stderr + self.log(container).read_text()
            time.sleep(2)

    def get(self, port, path, body=None):
        url = f"http://{LOOPBACK}:{self.ports[str(port)]}{path}"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            return response.read().decode()

    def graphql(self, query, **variables):
        answer = json.loads(
            self.get(3000, "/graphql", json.dumps({"query": query, "variables": variables}).encode())
        )
        assert "errors" not in answer, answer
        [result] = answer["data"].values()
        return result

    def _options(self, container, variables):
        [declared] = instructions("ENV")
        image = dict(pair.split("=") for pair in shlex.split(self.localised(declared, container)))
        image["PATH"] = image["PATH"].replace("$PATH", os.environ["PATH"])
        image["HOME"] = str(self.home(container).parent)
        folder = Path(self.localised(instructions("WORKDIR")[-1], container))
        return {"env": image | variables, "cwd": folder}
