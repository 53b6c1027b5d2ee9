"""Serves a few files from memory. It can read nothing else, and takes no request but GET and HEAD."""

import os
import secrets
import socketserver
import ssl
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import PurePosixPath
from typing import Any

from bitfleet.errors import BitfleetError

LOOPBACK = "127.0.0.1"
_TYPES = {  # not from `mimetypes`, which on Windows may call a script plain text
    ".html": "text/html; charset=utf-8",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".wasm": "application/wasm",
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    # These two give the probe a finer clock.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}


class _Handler(BaseHTTPRequestHandler):
    server: "PageServer"
    timeout = 30

    def handle(self) -> None:
        with suppress(OSError):  # a browser hangs up when it first meets the certificate
            super().handle()

    def do_GET(self) -> None:
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self) -> bytes:
        name = self.server.file_at(self.headers.get("Host", ""), self.path.partition("?")[0])
        content = self.server.files[name] if name else b"Not found"
        kind = _TYPES.get(PurePosixPath(name).suffix, "application/octet-stream") if name else "text/plain"
        self.send_response(HTTPStatus.OK if name else HTTPStatus.NOT_FOUND)
        for header in {**_HEADERS, "Content-Type": kind, "Content-Length": str(len(content))}.items():
            self.send_header(*header)
        self.end_headers()
        return content

    def log_message(self, *_: Any) -> None:
        """The paths hold the secret, and would scroll the QR code away."""


class PageServer(socketserver.ThreadingTCPServer):
    """With `tls` the files lie under a secret path, as others on the network can reach the port."""

    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # there it would take a port that is in use
    request_queue_size = 64

    def __init__(
        self,
        files: Mapping[str, bytes],
        port: int,
        address: str = LOOPBACK,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        try:
            super().__init__((address, port), _Handler)
        except OSError as error:
            raise BitfleetError(
                f"cannot listen on {address}, port {port}: {error.strerror}. Choose another with --port"
            ) from None
        if tls:  # the handshake is left to each request's thread, so that a silent client holds up no other
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.files, self._names = files, (address, "localhost")
        self._folder = f"/{secrets.token_urlsafe(16)}/" if tls else "/"
        self.url = f"{'https' if tls else 'http'}://{address}:{self.server_address[1]}{self._folder}"

    def file_at(self, host: str, path: str) -> str | None:
        """Under another host's name, the request is from a site that has pointed its name at us."""
        folder, name = path[: len(self._folder)], path[len(self._folder) :] or "index.html"
        is_ours = secrets.compare_digest(folder.encode(), self._folder.encode())
        return name if is_ours and host.partition(":")[0] in self._names and name in self.files else None
