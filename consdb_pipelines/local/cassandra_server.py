"""A private Cassandra node on loopback, run from the jars that Maven Central publishes."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.local import conda
from consdb_pipelines.processes import (
    LOOPBACK,
    accepts_connections,
    free_port,
    remembered_port,
    supervised,
    wait_until_ready,
)
from consdb_pipelines.wording import one_line

VERSION = "5.0.9"
JAVA_VERSION = "17"

_PROJECT = f"""<project>
  <modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>node</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId><version>{VERSION}</version>
  </dependency></dependencies>
</project>"""
_LOGGING = """<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%date %level %logger{0} %message%n</pattern></encoder>
  </appender>
  <root level="WARN"><appender-ref ref="out"/></root>
</configuration>"""
# The parts of the JDK that Cassandra reaches into. Opening a package also exports it.
_OPENED = {
    "java.base": "java.io java.lang java.lang.module java.lang.ref java.lang.reflect java.math java.nio "
    "java.util java.util.concurrent java.util.concurrent.atomic jdk.internal.loader jdk.internal.math "
    "jdk.internal.misc jdk.internal.module jdk.internal.ref jdk.internal.reflect jdk.internal.util "
    "jdk.internal.util.jar sun.nio.ch",
    "java.rmi": "sun.rmi.registry sun.rmi.server",
    "java.management.rmi": "com.sun.jmx.remote.internal.rmi",
    "jdk.management": "com.sun.management.internal",
}
_PROPERTIES = {
    "cassandra-foreground": "yes",
    "jdk.attach.allowAttachSelf": "true",
    "io.netty.tryReflectionSetAccessible": "true",
    # A lone node has nobody to wait for.
    "cassandra.skip_wait_for_gossip_to_settle": "0",
    "cassandra.ring_delay_ms": "100",
    "cassandra.superuser_setup_delay_ms": "0",
    "cassandra.shutdown_announce_in_ms": "0",
    "cassandra.auth_bcrypt_gensalt_log2_rounds": "4",
    "cassandra.test.flush_local_schema_changes": "false",
}


@dataclass(frozen=True)
class Member:
    """A node of a cluster. All use the same ports, and the one at 127.0.0.1 starts first."""

    address: str
    port: int
    storage_port: int


@contextmanager
def running(
    directory: Path, *, heap: str = "1G", with_logins: bool = False, member: Member | None = None
) -> Iterator[int]:
    """Serve for the length of the block, and yield the port. The one login is cassandra/cassandra."""
    java, jars = _java(), _jars()
    directory = directory.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    address, port, storage_port = astuple(
        member or Member(LOOPBACK, remembered_port(directory / "port"), free_port())
    )
    configuration = {
        "cluster_name": "local",
        "num_tokens": 1,
        "partitioner": "Murmur3Partitioner",
        "endpoint_snitch": "SimpleSnitch",
        "authenticator": "PasswordAuthenticator" if with_logins else "AllowAllAuthenticator",
        "commitlog_sync": "periodic",
        "commitlog_sync_period": "10000ms",
        "auto_bootstrap": False,
        "listen_address": address,
        "rpc_address": address,
        "storage_port": storage_port,
        "native_transport_port": port,
        "seed_provider": [
            {
                "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
                "parameters": [{"seeds": f"{LOOPBACK}:{storage_port}"}],
            }
        ],
        "auto_snapshot": False,
        # lsst-dax-apdb writes batches of about 1 MB.
        "batch_size_warn_threshold": "2048KiB",
        "batch_size_fail_threshold": "8192KiB",
        "write_request_timeout": "20000ms",
    }
    (directory / "cassandra.yaml").write_text(json.dumps(configuration, indent=1))
    (directory / "logback.xml").write_text(_LOGGING)
    properties = _PROPERTIES | {
        "cassandra.config": (directory / "cassandra.yaml").as_uri(),
        "cassandra.storagedir": str(directory / "data"),
        "logback.configurationFile": str(directory / "logback.xml"),
    }
    command = [
        str(java),
        f"-Xmx{heap}",
        "-XX:+UseG1GC",
        f"-javaagent:{next(jars.glob('jamm-*.jar'))}",
        *(
            f"--add-opens={module}/{name}=ALL-UNNAMED"
            for module, names in _OPENED.items()
            for name in names.split()
        ),
        *(f"-D{name}={value}" for name, value in properties.items()),
        *("-cp", f"{jars}/*", "org.apache.cassandra.service.CassandraDaemon"),
    ]
    log = directory / "server.log"
    with log.open("w") as output, supervised(command, stdout=output, stderr=output, cwd=directory) as process:
        wait_until_ready(
            process, lambda: accepts_connections(address, port), f"Cassandra did not start: see {log}"
        )
        yield port


def _java() -> Path:
    if found := shutil.which("java"):
        banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
        if re.search(rf'version "{JAVA_VERSION}[."]', banner):
            return Path(found).resolve()
    return (conda.provide("openjdk", JAVA_VERSION) / "java").resolve()


def _jars() -> Path:
    def fetch(directory: Path) -> None:
        (directory / "pom.xml").write_text(_PROJECT)
        maven = shutil.which("mvn") or conda.provide("maven", "3") / "mvn"
        result = subprocess.run(
            [
                maven,
                "-q",
                "-B",
                "dependency:copy-dependencies",
                "-DincludeScope=runtime",
                "-DoutputDirectory=lib",
            ],
            cwd=directory,
            env=os.environ | {"JAVA_HOME": str(_java().parent.parent)},
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise CannotRunError(
                f"Maven could not fetch Cassandra: {one_line(result.stdout + result.stderr):.400}"
            )

    return conda.cached(f"cassandra-{VERSION}", fetch) / "lib"
