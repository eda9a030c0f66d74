"""Sends a gateway the sample traffic that guides the compiler in `deploy/build`. It needs only Python.

Code that this never runs is optimised for size. So it mixes what agents usually do, and repeats no case of
the benchmark, which can then show whether the gain holds for other traffic.
"""

import argparse
import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

import samples
import servers
from client import REVISIONS, Client, Json, compact
from plan import BenchError
from servers import Server

AGENTS = 12
SERVER_COMMAND = [sys.executable, str(Path(__file__).with_name("training_server.py"))]
# Each upstream, form and size, with how often it is drawn.
UPSTREAMS = {"modern": 4, "legacy": 3, "events": 2, "local": 1, "cached": 1, "api": 1}
FORMS = {"prose": 10, "json": 6, "structured": 3, "error": 1}
SIZES = {40: 600, 2_000: 300, 30_000: 30, 500_000: 2}
QUERIES = ["open issues", "records of collection 7", 'the "Q3" report\nby Zoë', "newest first"]

GOVERNED: Json = {
    "policy": [
        {"deny": "*__tool000059", "when": "'staff' in caller.groups"},
        {"deny": "*", "when_args": "has(args.limit) && args.limit > 1000"},
        {"deny": "*__update", "when_args": "args.query.startsWith('drop ') || size(args.query) > 500"},
        {"deny": "legacy__*", "when_args": "!(args.form in ['prose', 'json', 'structured', 'error'])"},
        {"allow": "*", "when": "caller.groups.exists(group, group == 'eng')"},
    ],
    "rate_limits": samples.UNREACHED_RATE_LIMITS,
    "guards": [{"detect": ["secrets", "hidden_text", "cards"]}],
    "audit": {"path": "audit.jsonl", "keep": "1d", "team": "caller.groups"},
}


def upstreams(server: Server) -> Json:
    description = server.folder / "openapi.json"
    operation = samples.OPENAPI["paths"]["/small"]["get"]
    paths = {
        f"/{tool['name']}": {"get": operation | {"operationId": tool["name"]}} for tool in samples.tools(60)
    }
    description.write_bytes(compact(samples.OPENAPI | {"paths": paths}))
    return {
        **{name: {"url": f"{server.origin}/{name}"} for name in ("modern", "legacy", "events")},
        "local": {"command": SERVER_COMMAND[0], "args": [*SERVER_COMMAND[1:], "--stdio"]},
        "cached": {"url": f"{server.origin}/modern", "tools": {"tool000001": {"cache": {"ttl": "1m"}}}},
        "api": {"type": "rest", "url": f"{server.origin}/api", "openapi": str(description)},
    }


def call_a_tool(client: Client, random: Random) -> None:
    [upstream], [form], [size] = (
        random.choices([*each], [*each.values()]) for each in (UPSTREAMS, FORMS, SIZES)
    )
    tool = "tool000001" if upstream == "cached" else f"tool{random.randrange(50):06}"
    arguments: Json = {"query": random.choice(QUERIES)}
    if upstream != "api":
        arguments |= {"form": form, "size": size}
        tool = "update" if upstream != "cached" and random.random() < 0.1 else tool
    reply = client.reply_as_bytes("tools/call", {"name": f"{upstream}__{tool}", "arguments": arguments})
    # A gateway that refuses its calls would teach the compiler the wrong paths.
    if b"trunkline/error" in reply or "result" not in json.loads(reply):
        raise BenchError(f"{upstream}__{tool} failed: {reply[:300]!r}")


def act_as_agent(port: int, number: int, calls: int) -> None:
    """One conversation, of either era, which also keeps a stream open."""
    random, era = Random(number), [*REVISIONS][number % 2]
    with (
        closing(Client(port, era, f"user{number}")) as client,
        closing(Client(port, era, f"user{number}", "/mcp/searching")) as searcher,
        socket.create_connection(("127.0.0.1", port)) as stream,
    ):
        wanted = {"notifications": {"toolsListChanged": True}}
        stream.sendall(Client(port, "modern").request_as_bytes("subscriptions/listen", wanted))
        for count in range(calls):
            if count % 100 == 0:
                client.request("tools/list", {})
            if count % 50 == 0:
                searcher.search(random.choice(QUERIES))
            call_a_tool(client, random)


def train(gateway: Path, calls: int) -> None:
    with servers.running(SERVER_COMMAND, servers.printed_ports, {}) as server:
        plain = {"upstreams": upstreams(server), "endpoints": {"searching": {"discovery": "search"}}}
        for settings in (plain, plain | GOVERNED):
            with (
                servers.trunkline_from(gateway, settings, workers=2) as running,
                ThreadPoolExecutor(AGENTS) as pool,
            ):
                servers.wait_for_tools(running, 60 * len(UPSTREAMS))
                agents = [pool.submit(act_as_agent, running.port, each, calls) for each in range(AGENTS)]
                for agent in agents:
                    agent.result()
                # The counts are written only at a clean exit.
                running.stop(signal.SIGTERM)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gateway", type=Path, help="the trunkline binary")
    parser.add_argument("--calls", type=int, default=1500, help="how many calls each agent makes")
    options = parser.parse_args()
    train(options.gateway.resolve(), options.calls)
