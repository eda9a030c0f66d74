"""An MCP server of 2026-07-28 that replays prepared results, and keeps a ledger of the writes that it runs.

Arguments: the folder that holds the results and the ledger, and a port, or 0 for any.
While the file `fault-PORT` in that folder says `garbage` or `reset`, each request runs and its
reply is lost, which the file `spoiled` then shows.
"""

import json
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from http_server import KeepAliveHandler, serve

Json = dict[str, Any]

FOLDER, PORT = Path(sys.argv[1]), int(sys.argv[2])
# Long enough for a fault to fall between a write's effect and its answer.
WRITE_SECONDS = 0.05
TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name != "write"}}
    for name in ("replay", "read", "write")
]
RESULTS: dict[str, Json] = {
    "server/discover": {"capabilities": {"tools": {}}, "supportedVersions": ["2026-07-28"]},
    "tools/list": {"tools": TOOLS, "ttlMs": 60_000, "cacheScope": "public"},
}


def complete(result: Json) -> bytes:
    return json.dumps(result | {"resultType": "complete"}).encode()


def call(tool: str, query: str, credential: str) -> bytes:
    """`replay` gives the file that `query` names. The others give `query`, and the end of the credential."""
    if tool == "replay":
        return (FOLDER / Path(query).name).read_bytes()
    if tool == "write":
        with (FOLDER / "ledger").open("ab", buffering=0) as ledger:
            ledger.write(f"{query}\n".encode())
        time.sleep(WRITE_SECONDS)
    return complete({"content": [{"type": "text", "text": f"{query} {credential[-12:]}"}]})


def current_fault() -> str | None:
    with suppress(FileNotFoundError):
        fault = (FOLDER / f"fault-{PORT}").read_text()
        (FOLDER / "spoiled").touch()
        return fault
    return None


class Handler(KeepAliveHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "id" not in request:
            self.wfile.write(b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n")
            return
        body = b'{"jsonrpc":"2.0","id":%s,%s}' % (json.dumps(request["id"]).encode(), self._outcome(request))
        fault = current_fault()
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
            return
        if fault == "garbage":
            body = body[::-1]
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
        self.wfile.write(head + body)

    def _outcome(self, request: Json) -> bytes:
        if request["method"] == "tools/call":
            params, credential = request["params"], self.headers.get("authorization", "")
            return b'"result":' + call(params["name"], params["arguments"]["query"], credential)
        if request["method"] in RESULTS:
            return b'"result":' + complete(RESULTS[request["method"]])
        return b'"error":{"code":-32601,"message":"Method not found"}'


serve(Handler, PORT)
