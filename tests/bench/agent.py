"""One conversation of a scripted agent with the gateway, and the count of what its model would read."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from client import Client, Json
from plan import BenchError

Mode = Literal["full", "search", "compact", "scripts"]
MODES: dict[Mode, Json] = {
    "full": {"discovery": "full"},
    "search": {"discovery": "search"},
    "compact": {"discovery": "compact"},
    "scripts": {"discovery": "compact", "scripts": True},
}


@dataclass(frozen=True)
class Need:
    """A tool that a task calls, and what the agent must learn about it first."""

    tool: str
    # Tried in order, until a reply has the tool.
    queries: tuple[str, ...]
    # The names of the arguments that the task passes, and any value that it takes from an enum.
    arguments: tuple[str, ...]


@dataclass
class Cost:
    """In bytes, but for the two counts. A look-up is a search or a `man`; a call is any other request."""

    listed: int = 0
    definitions: int = 0
    results: int = 0
    written: int = 0
    look_ups: int = 0
    calls: int = 0

    @property
    def read(self) -> int:
        return self.listed + self.definitions + self.results

    @property
    def round_trips(self) -> int:
        return self.look_ups + self.calls


class Agent:
    def __init__(self, port: int, mode: Mode) -> None:
        self.mode = mode
        self.cost = Cost()
        self._client = Client(port, "modern", path=f"/mcp/{mode}")
        # What the replies so far have said of each tool. `None` stands for its whole definition.
        self._known: dict[str, str | None] = {}
        page: Json = {}
        while True:
            listed = self._client.request("tools/list", page)
            self.cost.listed += _json_bytes(listed["tools"])
            self._known |= dict.fromkeys(tool["name"] for tool in listed["tools"])
            if "nextCursor" not in listed:
                break
            page = {"cursor": listed["nextCursor"]}

    def learn(self, need: Need, returns: str = "") -> None:
        """Searches, then reads `man` if it must. `returns` matches the fields that a script reads."""
        for query in need.queries:
            if need.tool not in self._known:
                found = self._look_up("search_tools", {"query": query})["structuredContent"]["tools"]
                for tool in found:
                    signature = tool.get("signature")
                    self._known[tool["name"]] = (
                        signature and f"{self._known.get(tool['name'], '')}\n{signature}"
                    )
        if need.tool not in self._known:
            raise BenchError(f"none of {need.queries} found {need.tool}")

        def is_enough(text: str) -> bool:
            has_arguments = all(re.search(rf"\b{word}\b", text) for word in need.arguments)
            types = re.findall(r"(?:\): |RETURNS\n)(.*)", text)
            return has_arguments and re.search(returns, "\n".join(types)) is not None

        signatures = self._known[need.tool]
        if signatures is None or is_enough(re.sub(r" // .*", "", signatures)):
            return
        page = _text(self._look_up("man", {"tool": need.tool}))
        self._known[need.tool] = page
        if not is_enough(page):
            raise BenchError(f"the page of {need.tool} lacks one of {need.arguments} or {returns}:\n{page}")

    def call(self, need: Need, arguments: Json) -> Json:
        self.learn(need)
        if self.mode == "full":
            return self._call(need.tool, arguments)
        return self._call("call_tool", {"name": need.tool, "arguments": arguments})

    def text(self, need: Need, arguments: Json) -> str:
        return str(self.call(need, arguments)["content"][0]["text"])

    def items(self, need: Need, arguments: Json, fields: list[str]) -> list[Json]:
        """The list that a tool gives. Of one that the gateway keeps, only `fields` are read."""
        result = self.call(need, arguments)
        if kept := result.get("_meta", {}).get("trunkline/result"):
            result = self._call("read_result", {"handle": kept["handle"], "fields": fields, "limit": 50})
        items: list[Json] = json.loads(result["content"][0]["text"])
        return items

    def run(self, code: str, **script_input: object) -> Any:
        arguments: Json = {"code": " ".join(code.split())} | ({"input": script_input} if script_input else {})
        return json.loads(self._call("run_script", arguments)["content"][0]["text"])

    def _look_up(self, tool: str, arguments: Json) -> Json:
        result = self._send(tool, arguments)
        self.cost.definitions += len(_text(result).encode())
        self.cost.look_ups += 1
        return result

    def _call(self, tool: str, arguments: Json) -> Json:
        result = self._send(tool, arguments)
        self.cost.results += len(_text(result).encode())
        self.cost.calls += 1
        return result

    def _send(self, tool: str, arguments: Json) -> Json:
        call = {"name": tool, "arguments": arguments}
        self.cost.written += _json_bytes(call)
        return self._client.request("tools/call", call)


def _text(result: Json) -> str:
    return "".join(block["text"] for block in result["content"])


def _json_bytes(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())
