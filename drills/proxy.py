"""A relay to a local server, whose connections can be made to hang as behind a firewall that forgot them."""

import ctypes
import socket
import socketserver
import struct
import threading
from contextlib import suppress

from consdb_pipelines.processes import LOOPBACK

_SO_ATTACH_FILTER = 26
# A packet filter of one instruction: keep nothing. The kernel then does not even acknowledge.
_DROP_ALL = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close = True, False

    def __init__(self, server_port: int) -> None:
        super().__init__((LOOPBACK, 0), socketserver.BaseRequestHandler)
        self.port, self._server_port, self._pairs = self.server_address[1], server_port, {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, client_address) -> None:
        with suppress(OSError), socket.create_connection((LOOPBACK, self._server_port)) as server:
            self._pairs[server.getsockname()[1]] = (request, server)
            threading.Thread(target=_relay, args=(server, request), daemon=True).start()
            _relay(request, server)

    def hang(self, client_port: int) -> bool:
        """The connection that the server sees coming from this port. False if it has closed already."""
        program = struct.pack("HP", 1, ctypes.addressof(_DROP_ALL))
        with suppress(OSError):
            for end in self._pairs[client_port]:
                end.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
            return True
        return False


def _relay(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
