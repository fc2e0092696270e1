"""The real `serve` process, and a client for it."""

import http.client
import json
from contextlib import closing, contextmanager
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from consdb_pipelines.processes import LOOPBACK, free_port
from consdb_pipelines_tests.support.command import service, wait_for


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)


class Site:
    def __init__(self, port, running):
        self.port, self.url, self.service = port, f"http://{LOOPBACK}:{port}", running

    def get(self, path, method="GET"):
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=60)) as client:
            client.request(method, path)
            response = client.getresponse()
            return Answer(response.status, response.headers, response.read().decode())

    def metrics(self):
        return samples(self.get("/metrics").text)


def samples(exposition):
    """By name, without our prefix, and the labels' values in the order of their names."""
    return {
        (sample.name.removeprefix("consdb_pipelines_"), *dict(sorted(sample.labels.items())).values()): (
            sample.value
        )
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
    }


@contextmanager
def serving(directory, **environment):
    port = free_port()
    with service(directory / "serve.log", "serve", "--port", port, **environment) as running:
        wait_for(lambda: running.process.poll() is not None or "are at" in running.output())
        assert running.process.poll() is None, running.output()
        yield Site(port, running)
    assert "Traceback" not in running.output(), running.output()
