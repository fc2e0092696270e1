"""Input files below a root, which is a directory or an `s3://` URL."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from consdb_pipelines import settings
from consdb_pipelines.errors import BadFileError, CannotRunError
from consdb_pipelines.wording import one_line

S3_CONNECT_TIMEOUT_SECONDS = 10
S3_STALL_TIMEOUT_SECONDS = 60
# Enough requests in flight to hide the latency of an object store or a network mount.
READ_AHEAD_FILES = 8


@dataclass(frozen=True)
class File:
    """`path` is relative to the root."""

    root: "Root"
    path: str
    is_folder: bool = False

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Open the file, and blame a failure to read it on the file only while its root still answers."""
        if self.is_folder:
            raise BadFileError("is a folder: put its files beside it, each under a name of its own")
        try:
            with self.root.filesystem.open_input_file(f"{self.root.base}/{self.path}") as stream:
                yield stream
        except OSError as error:
            self.root.require_reachable()
            raise BadFileError(f"cannot be read: {one_line(error)}") from None

    def read(self, max_bytes: int) -> bytes:
        with self.open() as stream:
            if stream.size() > max_bytes:
                raise BadFileError(f"has {stream.size():,} bytes, over the limit of {max_bytes:,}")
            return bytes(stream.read())


class Root:
    def __init__(self, location: str) -> None:
        scheme, separator, rest = location.partition("://")
        if not separator:
            self.filesystem = fs.LocalFileSystem()
            self.base = str(Path(location).expanduser().absolute())
        elif scheme.lower() == "s3" and "@" not in rest:
            self.filesystem = fs.S3FileSystem(
                # Rubin's own tools take the endpoint from the first of these.
                endpoint_override=settings.text("S3_ENDPOINT_URL") or settings.text("AWS_ENDPOINT_URL"),
                connect_timeout=S3_CONNECT_TIMEOUT_SECONDS,
                request_timeout=S3_STALL_TIMEOUT_SECONDS,
            )
            self.base = rest.rstrip("/")
        else:
            # The location is not repeated, since it may hold a password.
            raise CannotRunError("a root must be a directory or s3://bucket/prefix, with no user or profile")
        self.location = location
        self.require_reachable()

    def require_reachable(self) -> None:
        """A lost mount or a mistyped bucket must not look like a night without files."""
        with self._reaching():
            found = self.filesystem.get_file_info(self.base).type
        if found != fs.FileType.Directory:
            raise CannotRunError(f"{self.location} is not a folder: check the setting, and any mount")

    def files_in(self, folder: str) -> list[File]:
        """The folder's entries by name, without hidden ones, which copying tools use while they write."""
        with self._reaching():
            entries = self.filesystem.get_file_info(
                fs.FileSelector(f"{self.base}/{folder}", allow_not_found=True)
            )
        return [
            File(self, f"{folder}/{entry.base_name}", entry.type == fs.FileType.Directory)
            for entry in sorted(entries, key=lambda entry: entry.base_name)
            if not entry.base_name.startswith(".")
        ]

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid) as error:
            raise CannotRunError(f"cannot read {self.location}: {one_line(error)}") from None


def read_ahead(files: Iterable[File], max_bytes: int) -> Iterator[Future[bytes]]:
    """Each file's contents in turn, with the next few already being fetched."""
    with ThreadPoolExecutor(READ_AHEAD_FILES) as readers:
        pending: deque[Future[bytes]] = deque()
        for file in files:
            pending.append(readers.submit(file.read, max_bytes))
            if len(pending) > READ_AHEAD_FILES:
                yield pending.popleft()
        yield from pending
