"""Callers and upstreams that take all they can of what is shared. `neighbours.py` measures the cost."""

import json
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from os import kill
from pathlib import Path

import samples
import servers
from client import PATIENCE_SECONDS, Client, Json, claims_of, compact, sign_token
from plan import BenchError, Plan
from servers import Server

HOG_SERVER = [sys.executable, str(Path(__file__).with_name("hog_server.py"))]
CHILD = {"upstreams": {"hog": {"command": HOG_SERVER[0], "args": [HOG_SERVER[1], "stdio"]}}}
AUDIT = {"audit": {"path": "audit.jsonl", "arguments": True}}

# The gateway's settings, and what the hog does to it.
Scene = tuple[Json, Callable[[Server], object]]


@dataclass(frozen=True)
class Hog:
    name: str
    # Starts the servers that the hog needs, on the stack.
    prepare: Callable[[Plan, ExitStack], Scene]


HOGS: list[Hog] = []


def hog(name: str) -> Callable[[Callable[[Plan, ExitStack], Scene]], None]:
    return lambda prepare: HOGS.append(Hog(name, prepare))


def hog_upstream(stack: ExitStack, path: str = "/mcp", name: str = "hog", **settings: object) -> Json:
    server = stack.enter_context(servers.running(HOG_SERVER, servers.printed_ports, {}))
    return {"upstreams": {name: {"url": f"http://127.0.0.1:{server.port}{path}", **settings}}}


def many_tools(plan: Plan, stack: ExitStack, count: int) -> tuple[Json, int]:
    tools = samples.tools(plan.sized(count, smoke=100))
    server = stack.enter_context(servers.upstream(plan, tools=tools))
    return {"many": {"url": server.url}}, len(tools)


def rest(gateway: Server, path: str, body: bytes | None = None, prefer: str = "") -> tuple[int, bytes]:
    headers = {
        "Authorization": f"Bearer {sign_token(claims_of('hog'))}",
        "Content-Type": "application/json",
        "Prefer": prefer,
    }
    with closing(HTTPConnection("127.0.0.1", gateway.port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()


def repeat(count: int, at_once: int, expected: bytes, send: Callable[[], tuple[int, bytes]]) -> None:
    """At least one reply must hold `expected`, or the hog did not do what it is named for."""
    with ThreadPoolExecutor(at_once) as pool:
        replies = [reply for _, reply in pool.map(lambda _: send(), range(count))]
    if not any(expected in reply for reply in replies):
        raise BenchError(f"no reply holds {expected!r}: {replies[0][:2000]!r}")


def calls(tool: str, body: bytes, count: int, at_once: int, expected: bytes) -> Callable[[Server], None]:
    return lambda gateway: repeat(count, at_once, expected, lambda: rest(gateway, f"/v1/tools/{tool}", body))


def jobs(count: int, mib: int) -> Callable[[Server], None]:
    def run(gateway: Server) -> None:
        started = [
            rest(gateway, "/v1/tools/hog__large", compact({"count": mib}), "respond-async")
            for _ in range(count)
        ]
        if started[0][0] != 202:
            raise BenchError(f"no job was started: {started[0]!r}")
        servers.wait_until(
            "the jobs", lambda: "trunkline_held 0" in gateway.get(gateway.second_port, "/metrics")
        )
        gateway.wait_until_idle(beside_load=True)

    return run


@hog("64 replies that hang after 16 MiB")
def _hanging_replies(plan: Plan, stack: ExitStack) -> Scene:
    count = plan.sized(64, smoke=4)
    # The replies must have time to fill the limit.
    settings = hog_upstream(stack, timeout="10s") | {
        "limits": {"max_buffered": "32MiB" if plan.smoke else "1GiB"}
    }
    return settings, calls("hog__hang", compact({"count": 16}), count, count, b"max_buffered")


@hog("30 jobs of 10 MiB")
def _large_jobs(plan: Plan, stack: ExitStack) -> Scene:
    return hog_upstream(stack), jobs(plan.sized(30, smoke=1), 10)


@hog("10 jobs of 30 MiB, with Redis")
def _large_jobs_with_redis(plan: Plan, stack: ExitStack) -> Scene:
    port = stack.enter_context(servers.valkey(servers.free_port()[0])).port
    cluster = {"secret": "a secret that is long enough for a benchmark", "redis": f"redis://127.0.0.1:{port}"}
    return hog_upstream(stack) | {"cluster": cluster}, jobs(plan.sized(10, smoke=1), 1 if plan.smoke else 30)


@hog("batches that fill max_in_flight and max_concurrency")
def _batches(plan: Plan, stack: ExitStack) -> Scene:
    count = plan.sized(120, smoke=4)
    settings = hog_upstream(stack, timeout="3s") | {
        "limits": {"max_in_flight": (80 if plan.smoke else 16) * count}
    }
    batch = compact({"calls": [{"tool_name": "hog__hang", "parameters": {}}] * 100})
    return settings, lambda gateway: repeat(
        count, count, b"max_in_flight", lambda: rest(gateway, "/v1/batch", batch)
    )


@hog("calls of 9 MiB, with audit.arguments")
def _audited_text(plan: Plan, stack: ExitStack) -> Scene:
    body = compact({"text": "x" * (9 << (14 if plan.smoke else 20))})
    return hog_upstream(stack) | AUDIT, calls("hog__take", body, plan.sized(10, smoke=2), 2, b"content")


@hog("nested bodies of 8 MiB, with audit.arguments")
def _audited_nesting(plan: Plan, stack: ExitStack) -> Scene:
    item = b'{"a":' * 100 + b'"%s"' % (b"x" * 400) + b"}" * 100
    body = b'{"list":[%s]}' % b",".join([item] * (80 if plan.smoke else 8000))
    return hog_upstream(stack) | AUDIT, calls("hog__take", body, plan.sized(6, smoke=2), 2, b"content")


@hog("a caller catalog that hangs")
def _hung_catalog(_plan: Plan, stack: ExitStack) -> Scene:
    def ask_and_leave(gateway: Server) -> None:
        with socket.create_connection(("127.0.0.1", gateway.port), timeout=2) as connection:
            connection.sendall(Client(gateway.port, "modern", "hog").call_as_bytes("ben__take"))
            try:
                reply = connection.recv(1000)
            except TimeoutError:
                return
            raise BenchError(f"the catalog did not hang: {reply!r}")

    # The name is the start of the healthy upstream's.
    return hog_upstream(stack, "/unlisted", "ben", catalog="caller"), ask_and_leave


@hog("oversized results from a child")
def _oversized(plan: Plan, _stack: ExitStack) -> Scene:
    settings = CHILD | ({"limits": {"max_result": "1MiB"}} if plan.smoke else {})
    return settings, calls(
        "hog__large", compact({"count": 2 if plan.smoke else 80}), plan.sized(4, smoke=1), 1, b"max_result"
    )


@hog("a child that floods its output")
def _stray_output(plan: Plan, _stack: ExitStack) -> Scene:
    return CHILD, calls(
        "hog__flood_output", compact({"count": plan.sized(2_000_000, smoke=1000)}), 1, 1, b"content"
    )


@hog("a child that floods notifications")
def _notifications(plan: Plan, _stack: ExitStack) -> Scene:
    return CHILD, calls(
        "hog__flood_notifications", compact({"count": plan.sized(1_000_000, smoke=1000)}), 1, 1, b"content"
    )


@hog("a reload with 5,000 streams, and a rule that reads `tool`")
def _reload(plan: Plan, stack: ExitStack) -> Scene:
    upstreams, tool_count = many_tools(plan, stack, 1000)

    def run(gateway: Server) -> None:
        servers.wait_for_tools(gateway, tool_count)
        with listening_streams(gateway, min(plan.sized(5000, smoke=10), 15_000)):
            config = gateway.folder / "trunkline.json"
            config.write_text(config.read_text().replace("tool0000", "tool0001"))
            kill(gateway.pid, signal.SIGHUP)
            servers.wait_until("the reload", lambda: "config reloaded" in gateway.output())
            gateway.wait_until_idle(beside_load=True)

    policy = [{"allow": "*", "when": "!tool.name.contains('tool0000') || caller.sub == 'admin'"}]
    return {"upstreams": upstreams, "policy": policy}, run


@contextmanager
def listening_streams(gateway: Server, count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for number in range(count):
            client = Client(gateway.port, "modern", f"listener{number % 200}")
            stream = stack.enter_context(
                socket.create_connection(("127.0.0.1", gateway.port), PATIENCE_SECONDS)
            )
            stream.sendall(
                client.request_as_bytes("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
            )
            if not stream.recv(1000).startswith(b"HTTP/1.1 200"):
                raise BenchError("a stream was refused")
        yield


@hog("/catalog.json and every page of 99,000 tools")
def _large_catalog(plan: Plan, stack: ExitStack) -> Scene:
    upstreams, tool_count = many_tools(plan, stack, 9900)
    upstreams = {f"many{number}": upstreams["many"] for number in range(10)}

    def run(gateway: Server) -> None:
        servers.wait_for_tools(gateway, 10 * tool_count)
        if len(gateway.get(gateway.second_port, "/catalog.json")) < 100 * tool_count:
            raise BenchError("the catalog is not whole")
        client, page = Client(gateway.port, "modern", "hog"), Json()
        while cursor := (
            page := client.request("tools/list", {"cursor": page["nextCursor"]} if page else {})
        ).get("nextCursor"):
            page = {"nextCursor": cursor}

    return {"upstreams": upstreams}, run


@hog("searches of 10,000 tools, while a list keeps changing")
def _changing_list(plan: Plan, stack: ExitStack) -> Scene:
    upstreams, tool_count = many_tools(plan, stack, 10_000)

    def run(gateway: Server) -> None:
        servers.wait_for_tools(gateway, tool_count)
        client = Client(gateway.port, "modern", "hog")
        for _ in range(5 if plan.smoke else 500):
            client.call("hog__change_list")
            if not client.search("records of collection 7"):
                raise BenchError("the search found nothing")

    return {"upstreams": upstreams | CHILD["upstreams"], "discovery": "search"}, run


@hog("calls under a rule with a large pattern")
def _patterns(plan: Plan, stack: ExitStack) -> Scene:
    policy = [{"allow": "*"}, {"deny": "hog__*", "when_args": r"!args.path.matches('^[\\w/.-]{1,255}$')"}]
    body = json.dumps({"path": "some/path.txt"}).encode()
    return hog_upstream(stack) | {"policy": policy}, calls(
        "hog__take", body, plan.sized(1000, smoke=10), 16, b"content"
    )
