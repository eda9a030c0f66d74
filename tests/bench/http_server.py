"""What the benchmark's Python upstreams share: HTTP/1.1 with keep-alive, on loopback."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class KeepAliveHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


def serve(handler: type[KeepAliveHandler], port: int = 0) -> None:
    """Prints its port, for `servers.printed_ports`, and serves until the process ends."""
    server = _Server(("127.0.0.1", port), handler)
    print(server.server_port, flush=True)
    server.serve_forever()
