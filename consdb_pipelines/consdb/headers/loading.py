"""Loading a night's headers: one batch is parsed while the server writes the one before."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from consdb_pipelines import postgres
from consdb_pipelines.consdb.headers.document import MAX_BYTES, parse_header
from consdb_pipelines.consdb.headers.locating import find_headers
from consdb_pipelines.consdb.headers.mapping import map_exposure
from consdb_pipelines.consdb.headers.writing import HeaderWriter, ParsedHeader
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.outcome import Outcome, Progress
from consdb_pipelines.consdb.problems import Problem
from consdb_pipelines.consdb.tables import EXPOSURE, Layout
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.files import Root, read_ahead

BATCH_SIZE = 50


def load_headers(
    connection: postgres.Connection,
    layout: Layout,
    root: Root,
    day_obs: int,
    overwrite: bool,
    progress: Progress,
) -> Outcome:
    found, strays = find_headers(root, layout.instrument, day_obs)
    outcome = Outcome(files=len(found) + len(strays), problems=strays)
    writer = HeaderWriter(connection, layout, overwrite)
    batch: list[ParsedHeader] = []
    writing: Future[Outcome] | None = None
    contents = read_ahead([file for _, file in found], MAX_BYTES)
    with _background_writer(connection) as background:
        for done, ((name, file), content) in enumerate(zip(found, contents, strict=True), start=1):
            try:
                header, complaints = _parse(file.path, name, content.result(), layout)
                batch.append(header)
            except BadFileError as error:
                complaints = [str(error)]
            outcome.problems += [Problem.of(file.path, complaint) for complaint in complaints]
            if batch and (len(batch) == BATCH_SIZE or done == len(found)):
                if writing:
                    outcome.include(writing.result())
                writing, batch = background.submit(writer.write, batch), []
            progress(done, len(found))
        if writing:
            outcome.include(writing.result())
    return outcome


@contextmanager
def _background_writer(connection: postgres.Connection) -> Iterator[ThreadPoolExecutor]:
    with ThreadPoolExecutor(1) as background:
        try:
            yield background
        except KeyboardInterrupt:
            # Ctrl-C reaches only this thread, and the other may be waiting for a lock.
            connection.cancel_safe()
            raise


def _parse(path: str, name: ExposureName, content: bytes, layout: Layout) -> tuple[ParsedHeader, list[str]]:
    """The header's rows, and what was wrong with any value that is left out of them."""
    header = parse_header(content, layout.instrument)
    exposure = map_exposure(header.primary, name, layout.instrument)
    # LATISS states its set point once, in PRIMARY.
    shared_set_point = header.primary.number("TEMP_SET")
    sensors, complaints = {}, header.doubts + header.primary.complaints
    for detector, cards in header.sensors.items():
        set_point = cards.number("TEMP_SET")
        sensors[detector] = (shared_set_point if set_point is None else set_point, cards.number("CCDTEMP"))
        complaints += cards.complaints

    for column, kind in layout.table(EXPOSURE).columns.items():
        text = exposure.supplied.get(column)
        if isinstance(text, str) and kind.max_length and len(text) > kind.max_length:
            exposure.supplied[column] = exposure.complete[column] = None
            complaints.append(
                f"{column} has {len(text)} characters, over its {kind.max_length}, and was left out"
            )
    return ParsedHeader(path, name, exposure, sensors), complaints
