"""Running one of the KPF pipeline's recipes, with its output passed on as it comes."""

import codecs
import os
import re
import select
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from consdb_pipelines.kpf.settings import Roots
from consdb_pipelines.processes import supervised
from consdb_pipelines.wording import one_line

# Each entry of a run's log is a write to Dagster's database, so lines are passed on in bundles.
BUNDLE_SECONDS = 1.0
BUNDLE_BYTES = 65_536
# The drift recipe needs TSDBPASS. No recipe needs the variables that begin with these.
_WITHHELD = ("DB_PASS", "PGPASSWORD", "DAGSTER_POSTGRES_URL", "LSST_DB_AUTH", "AWS_", "CELERY_")


def command_for(template: Sequence[str], roots: Roots, datecode: int) -> list[str]:
    fillings = {str(level): str(root / str(datecode)) for level, root in roots.items()}
    fillings |= {"datecode": str(datecode), "ncpu": str(max(1, (os.cpu_count() or 1) // 2))}
    return [re.sub(r"\{(\w+)\}", lambda name: fillings.get(name[1], name[0]), word) for word in template]


def run(command: Sequence[str], directory: Path, log: Callable[[str], None]) -> str | None:
    """Returns how it failed, if it did."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with ExitStack() as stack:
        try:
            process = stack.enter_context(supervised(command, cwd=directory, env=environment, **output))
        except OSError as error:
            return f"could not be started: {one_line(error.filename)}: {error.strerror}"
        for bundle in _bundles(process):
            log(_fit_for_a_log(bundle))
        status = process.wait()
    if status < 0:
        return f"was killed by signal {-status}"
    return f"exited with status {status}" if status else None


def _bundles(process: subprocess.Popen[bytes]) -> Iterator[str]:
    """Whole lines, until the recipe ends. A child that it leaves may hold the pipe open for longer."""
    assert process.stdout
    decoder, text = codecs.getincrementaldecoder("utf-8")("replace"), ""
    due = time.monotonic() + BUNDLE_SECONDS
    with process.stdout as pipe:
        while True:
            ended = process.poll() is not None
            if select.select([pipe], [], [], 0 if ended else BUNDLE_SECONDS / 4)[0]:
                if not (data := os.read(pipe.fileno(), BUNDLE_BYTES)):
                    break
                text += decoder.decode(data)
            elif ended:
                break
            if len(text) >= BUNDLE_BYTES or time.monotonic() >= due:
                lines, _, text = text.rpartition("\n")
                if len(text) >= BUNDLE_BYTES:
                    lines, text = f"{lines}\n{text}", ""
                if lines:
                    yield lines
                due = time.monotonic() + BUNDLE_SECONDS
    if text.strip():
        yield text


def _fit_for_a_log(bundle: str) -> str:
    if password := os.environ.get("TSDBPASS"):
        bundle = bundle.replace(password, "***")
    # The bar keeps a recipe's line from passing for one of ours.
    lines = (line.expandtabs() for line in bundle.splitlines())
    return "\n".join(f"| {line if line.isprintable() else one_line(line)}" for line in lines)
