"""A preview's port, offered as a socket in its folder.

The web server shares that folder, though in a container it does not share the worker's loopback.
The socket also ends with the preview, whereas a port may pass to some other program.
"""

import selectors
import socket
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

SOCKET = "preview.sock"
IDLE_SECONDS = 120


@contextmanager
def relaying(folder: Path, host: str, port: int) -> Iterator[None]:
    with socket.socket(socket.AF_UNIX) as listener:
        # Some volumes cannot hold a socket. The preview then opens only on this machine.
        with suppress(OSError), chdir(folder):  # a socket's whole path may have only 100 bytes
            Path(SOCKET).unlink(missing_ok=True)
            listener.bind(SOCKET)
            listener.listen()
            threading.Thread(target=_accept, args=(listener, host, port), daemon=True).start()
        try:
            yield
        finally:
            (folder / SOCKET).unlink(missing_ok=True)


def _accept(listener: socket.socket, host: str, port: int) -> None:
    with suppress(OSError):
        while True:
            client, _ = listener.accept()
            threading.Thread(target=_relay, args=(client, host, port), daemon=True).start()


def _relay(client: socket.socket, host: str, port: int) -> None:
    with (
        suppress(OSError),
        client,
        socket.create_connection((host, port), IDLE_SECONDS) as server,
        selectors.DefaultSelector() as selector,
    ):
        client.settimeout(IDLE_SECONDS)
        selector.register(client, selectors.EVENT_READ, (client, server))
        selector.register(server, selectors.EVENT_READ, (server, client))
        while ready := selector.select(IDLE_SECONDS):
            for key, _ in ready:
                source, sink = key.data
                if not (chunk := source.recv(1 << 16)):
                    return
                sink.sendall(chunk)
