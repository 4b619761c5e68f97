"""Serves a plain function over HTTP on loopback."""

import json
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes
    client_port: int

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    def json(self) -> Any:  # noqa: ANN401 (whatever was sent)
        return json.loads(self.body)


@dataclass(frozen=True)
class Response:
    """Text is sent as HTML, bytes as they are, and anything else as JSON."""

    status: int
    body: object = None
    headers: Mapping[str, str] = field(default_factory=dict)


HANG_UP = Response(0)


@contextmanager
def serving(
    answer: Callable[[Request], Response], tls: ssl.SSLContext | None = None
) -> Iterator[str]:
    """Yields the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(OSError):  # The client gave up, or was killed.
                super().handle()

        def respond(self) -> None:
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            headers = {name.title(): value for name, value in self.headers.items()}
            request = Request(self.command, self.path, headers, body, self.client_address[1])
            response = answer(request) if len(body) == length else HANG_UP
            if response is HANG_UP:
                self.close_connection = True
                return
            content_type, content = _encode(response.body)
            self.send_response_only(response.status)
            sent = {"Content-Type": content_type, "Content-Length": str(len(content))}
            for name, value in {**sent, **response.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = respond  # noqa: N815 (http.server's names)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _encode(body: object) -> tuple[str, bytes]:
    if isinstance(body, str):
        return "text/html", body.encode()
    return "application/json", body if isinstance(body, bytes) else json.dumps(body).encode()
