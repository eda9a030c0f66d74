"""The upstreams of training.py: MCP of both eras, and a REST API. With `--stdio`, only MCP of 2025-11-25."""

import json
import sys
from functools import cache

import samples
from client import REVISIONS, Era, Json, compact
from guard_texts import api_records
from http_server import KeepAliveHandler, serve

TOOLS = [
    *samples.tools(60),
    {"name": "update", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": False}},
]
SENTENCE = "Zoë's report says that the build is green again, and names the commit.\n"


@cache
def tool_result(form: str, size: int) -> Json:
    if form == "prose":
        return {"content": [{"type": "text", "text": SENTENCE * (size // len(SENTENCE) + 1)}]}
    if form == "error":
        return {"content": [{"type": "text", "text": "No record has that number."}], "isError": True}
    records = {"records": api_records(size)}
    structured = {"structuredContent": records} if form == "structured" else {}
    return {"content": [{"type": "text", "text": json.dumps(records)}], **structured}


def result_for(request: Json, era: Era) -> Json | None:
    offer: Json = {"capabilities": {"tools": {}}}
    match request["method"], era:
        case "tools/call", _:
            arguments = request["params"]["arguments"]
            return tool_result(arguments["form"], arguments["size"])
        case "tools/list", _:
            return {"tools": TOOLS}
        case "server/discover", "modern":
            return offer | {"supportedVersions": [REVISIONS[era]]}
        case "initialize", "legacy":
            return offer | {"protocolVersion": REVISIONS[era], "serverInfo": {"name": "a", "version": "1"}}
        case "ping", "legacy":
            return {}
    return None


def reply_to(request: Json, era: Era) -> bytes:
    envelope = {"jsonrpc": "2.0", "id": request["id"]}
    if (result := result_for(request, era)) is None:
        return compact(envelope | {"error": {"code": -32601, "message": "Method not found"}})
    return compact(envelope | {"result": result | ({"resultType": "complete"} if era == "modern" else {})})


class Handler(KeepAliveHandler):
    """`/modern` and `/legacy` answer in JSON, `/events` as a stream, and `/api` is the REST API."""

    def do_GET(self) -> None:
        if self.path.startswith("/api"):
            self._send(200, "application/json", compact(api_records(2000)))
        else:
            self._send(405, "text/plain", b"")

    def do_DELETE(self) -> None:
        self._send(200, "text/plain", b"")

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "id" not in request:
            self._send(202, "text/plain", b"")
            return
        reply = reply_to(request, "modern" if self.path == "/modern" else "legacy")
        if self.path == "/events":
            self._send(200, "text/event-stream", b"event: message\ndata: %s\n\n" % reply)
        else:
            self._send(200, "application/json", reply)

    def _send(self, status: int, media_type: str, body: bytes) -> None:
        head = f"HTTP/1.1 {status} \r\ncontent-type: {media_type}\r\ncontent-length: {len(body)}\r\n"
        session = "mcp-session-id: training\r\n" if self.path in ("/legacy", "/events") else ""
        self.wfile.write(f"{head}{session}\r\n".encode() + body)


if sys.argv[1:] == ["--stdio"]:
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(reply_to(message, "legacy").decode(), flush=True)
else:
    serve(Handler)
