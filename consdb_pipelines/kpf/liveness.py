"""A container's probe of the watcher: run as a module, it fails unless the heartbeat is fresh."""

import sys

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import queue, settings


def main() -> None:
    try:
        with postgres.connect(settings.database(), label="watcher probe") as connection:
            beat = queue.heartbeat(connection)
    except CannotRunError as error:
        sys.exit(str(error))
    if not (beat and beat.is_fresh):
        sys.exit("the watcher is silent")


if __name__ == "__main__":
    main()
