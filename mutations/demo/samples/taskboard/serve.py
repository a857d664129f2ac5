"""Serve this folder on $HOST:$PORT. An address that names no file gets the application."""

import os
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit


class Handler(SimpleHTTPRequestHandler):
    def translate_path(self, path: str) -> str:
        address = PurePosixPath(unquote(urlsplit(path).path))
        hidden = any(part.startswith(".") for part in address.parts)
        return super().translate_path(path if address.suffix and not hidden else "/index.html")

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        super().end_headers()


if __name__ == "__main__":
    listen = os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", "8080"))
    handler = partial(Handler, directory=str(Path(__file__).resolve().parent))
    ThreadingHTTPServer(listen, handler).serve_forever()
