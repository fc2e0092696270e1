"""Programs from conda-forge, for machines that lack them. No conda installation is needed."""

import asyncio
import fcntl
import os
import sys
from collections.abc import Callable
from pathlib import Path

from consdb_pipelines import settings
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.wording import one_line


def cache_directory() -> Path:
    if chosen := settings.text("CONSDB_PIPELINES_CACHE"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:
        # Servers give up root, and could then not reach a program under root's home.
        return Path("/var/cache/consdb-pipelines")
    return Path(settings.text("XDG_CACHE_HOME") or Path.home() / ".cache") / "consdb-pipelines"


def cached(name: str, install: Callable[[Path], None]) -> Path:
    """A directory of the cache, which `install` fills the first time. An interrupted one is tried again."""
    directory = cache_directory() / name
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".installed").open("a+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        marker.seek(0)
        if not marker.read():
            print(f"Installing {name} into {directory}", file=sys.stderr)
            install(directory)
            marker.write("complete")
    return directory


def provide(package: str, version: str) -> Path:
    """Install the package unless it is cached, and return the directory of its programs."""
    spec = f"{package} {version}.*"
    return cached(f"{package}-{version}", lambda prefix: asyncio.run(_install(spec, prefix))) / "bin"


async def _install(spec: str, prefix: Path) -> None:
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)
    except Exception as error:  # rattler's errors share no narrower base class
        raise CannotRunError(
            f"cannot install {spec} from conda-forge: {one_line(error)}. "
            "Check the network, or install it so that it is on PATH"
        ) from None
