"""PostgreSQL's COPY, a page of undecoded rows at a time."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

from psycopg import errors, pq, sql

from consdb_pipelines.postgres import Connection

_BINARY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_BINARY_TRAILER = b"\xff\xff"
_PAGE_ROWS = 2000


def copied_pages(
    connection: Connection, query: sql.Composable, options: str, page_rows: int = _PAGE_ROWS
) -> Generator[list[bytes], None, None]:
    """The server's messages, of which there is one for each row.

    Close it if it may be left unfinished: until then, any other use of the connection waits for ever.
    """
    statement = sql.SQL("COPY ({}) TO STDOUT ({})").format(query, sql.SQL(options))
    take_if_received, page = connection.pgconn.get_copy_data, []
    with connection.cursor().copy(statement) as copy:
        while True:
            # psycopg's own read costs several times as much, so it is used only to wait.
            size, message = take_if_received(1)
            if size < 0:
                _raise_any_error(connection)
                break
            if not size and not (message := memoryview(copy.read())):
                break
            page.append(message.tobytes())
            if len(page) == page_rows:
                yield page
                page = []
    if page:
        yield page


def _raise_any_error(connection: Connection) -> None:
    for result in list(iter(connection.pgconn.get_result, None)):
        if result.status != pq.ExecStatus.COMMAND_OK:
            raise errors.error_from_result(result)


def binary_pages(connection: Connection, query: sql.Composable) -> Generator[list[bytes], None, None]:
    """A query's rows in the binary format, without its header and trailer."""
    with closing(copied_pages(connection, query, "FORMAT binary")) as pages:
        for number, page in enumerate(pages):
            if number == 0:
                page[0] = page[0].removeprefix(_BINARY_HEADER)
            yield page[:-1] if page[-1] == _BINARY_TRAILER else page


def copy_binary(
    connection: Connection, target: sql.Identifier, columns: Sequence[str], pages: Iterable[list[bytes]]
) -> None:
    names = sql.SQL(", ").join(map(sql.Identifier, columns))
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(target, names)
    with connection.cursor().copy(statement) as copy:
        copy.write(_BINARY_HEADER)
        for page in pages:
            copy.write(b"".join(page))
        copy.write(_BINARY_TRAILER)
