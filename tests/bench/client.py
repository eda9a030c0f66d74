"""A signed-in MCP client of either era: for single requests, and for those that wrk repeats."""

import base64
import hmac
import json
import time
from http.client import HTTPConnection, HTTPException
from secrets import token_hex
from typing import Any, Literal

from plan import BenchError

Era = Literal["legacy", "modern"]
Json = dict[str, Any]

REVISIONS: dict[Era, str] = {"legacy": "2025-11-25", "modern": "2026-07-28"}
ISSUER = {"issuer": "bench", "audience": "trunkline", "secret": token_hex(32)}
CLIENT_INFO = {"name": "bench", "version": "1.0.0"}
ARGUMENTS = {"query": "who wrote the first program?"}
# check.lua counts up from here, so every id has ten digits and Content-Length holds.
FIRST_ID = 1_000_000_000
PATIENCE_SECONDS = 120
# Under the usual keep-alive of servers.
IDLE_SECONDS = 2


class NoAnswer(BenchError):
    """The connection failed. The cause says how."""


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def claims_of(subject: str) -> Json:
    return {"sub": subject, "groups": ["staff", "eng"]}


def sign_token(user_claims: Json) -> str:
    claims = {"iss": ISSUER["issuer"], "aud": ISSUER["audience"], "exp": int(time.time()) + 24 * 3600}
    signed = (
        f"{base64url(compact({'alg': 'HS256', 'typ': 'JWT'}))}.{base64url(compact(claims | user_claims))}"
    )
    return f"{signed}.{base64url(hmac.digest(ISSUER['secret'].encode(), signed.encode(), 'sha256'))}"


class Client:
    def __init__(self, port: int, era: Era, subject: str = "bench", path: str = "/mcp") -> None:
        self.port = port
        self.era = era
        self.path = path
        self.headers = {
            "Authorization": f"Bearer {sign_token(claims_of(subject))}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": REVISIONS[era],
        }
        self._connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
        self._last_used = 0.0
        if era == "legacy":
            hello = {"protocolVersion": REVISIONS[era], "capabilities": {}, "clientInfo": CLIENT_INFO}
            self.request("initialize", hello)
            self._post(self.headers, {"jsonrpc": "2.0", "method": "notifications/initialized"})

    def close(self) -> None:
        self._connection.close()

    def call(self, tool: str) -> str:
        """The text that the tool answers with."""
        return str(self.request("tools/call", {"name": tool, "arguments": ARGUMENTS})["content"][0]["text"])

    def search(self, query: str) -> list[str]:
        result = self.request("tools/call", {"name": "search_tools", "arguments": {"query": query}})
        return [tool["name"] for tool in result["structuredContent"]["tools"]]

    def request(self, method: str, params: Json) -> Json:
        """The result of a request that must succeed."""
        reply = self.reply_as_bytes(method, params)
        result: Json | None = json.loads(reply).get("result")
        if result is None or result.get("isError"):
            raise BenchError(f"{method} {params.get('name', '')} failed: {reply[:300]!r}")
        return result

    def reply_as_bytes(self, method: str, params: Json) -> bytes:
        return self._post(*self._message(method, params))

    def call_as_bytes(self, tool: str) -> bytes:
        return self.request_as_bytes("tools/call", {"name": tool, "arguments": ARGUMENTS})

    def request_as_bytes(self, method: str, params: Json) -> bytes:
        headers, message = self._message(method, params)
        body = compact(message)
        headers = {"Host": f"127.0.0.1:{self.port}", **headers, "Content-Length": str(len(body))}
        lines = [f"POST {self.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        return "\r\n".join(lines).encode() + b"\r\n\r\n" + body

    def _message(self, method: str, params: Json) -> tuple[dict[str, str], Json]:
        headers = dict(self.headers)
        if self.era == "modern":
            headers |= {"Mcp-Method": method} | ({"Mcp-Name": params["name"]} if "name" in params else {})
            meta = {
                "io.modelcontextprotocol/protocolVersion": REVISIONS[self.era],
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
            }
            params = params | {"_meta": meta}
        return headers, {"jsonrpc": "2.0", "id": FIRST_ID, "method": method, "params": params}

    def _post(self, headers: dict[str, str], message: Json) -> bytes:
        if time.monotonic() - self._last_used > IDLE_SECONDS:
            self._connection.close()
        try:
            self._connection.request("POST", self.path, compact(message), headers)
            response = self._connection.getresponse()
            body = response.read()
        except (OSError, HTTPException) as error:
            raise NoAnswer(f"{message['method']} got no answer: {error!r}") from error
        self._last_used = time.monotonic()
        if response.status not in (200, 202):
            raise BenchError(f"{message['method']} got HTTP {response.status}: {body[:300]!r}")
        if session := response.getheader("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        if response.getheader("Content-Type", "").startswith("text/event-stream"):
            return body.rpartition(b"\ndata:")[2].strip().removeprefix(b"data:")
        return body
