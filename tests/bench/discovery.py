"""What listing and searching cost, and how often a search finds the right tool."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import samples
import servers
from client import Client, Json
from plan import BenchError, Plan, shared
from programs import python_program
from report import Row, figure_row, hit_row
from servers import Server

MODEL = "Xenova/all-MiniLM-L6-v2"


def list_cost(name: str, plan: Plan) -> list[Row]:
    with listing(plan) as (gateway, list_tools):
        times = cpu_ms(plan, gateway, [list_tools] * (5 if plan.smoke else 200))
    return [figure_row(f"{name}, CPU", times, "ms", plan.target(1))]


@contextmanager
def listing(plan: Plan) -> Iterator[tuple[Server, Callable[[], None]]]:
    """A gateway with 1,000 tools, of which 50 rules let the caller see nine in ten, and what lists them."""
    tools = samples.tools(plan.sized(1000, smoke=100))
    policy = [*samples.rules(50, selected="tool*"), {"deny": "tool*0", "when": "'staff' in caller.groups"}]
    with (
        servers.upstream(plan, tools=tools) as upstream,
        servers.trunkline(plan, servers.one_upstream({"url": upstream.url}) | {"policy": policy}) as gateway,
    ):
        servers.wait_for_tools(gateway, len(tools))
        client = Client(gateway.port, "modern")

        def list_tools() -> None:
            shown = client.reply_as_bytes("tools/list", {}).count(b'"name":"tool')
            if shown != len(tools) * 9 // 10:
                raise BenchError(f"{shown} of {len(tools)} tools were listed")

        yield gateway, list_tools


def search_cost(name: str, plan: Plan) -> list[Row]:
    """Real requests against 10,053 tools: the 1,117 real ones under nine prefixes."""
    tools, upstreams = _real_tools(), plan.sized(9, smoke=1)
    with (
        servers.upstream(plan, tools=tools) as upstream,
        servers.trunkline(
            plan, servers.many_upstreams(upstream, upstreams) | {"discovery": "search"}
        ) as gateway,
    ):
        servers.wait_for_tools(gateway, len(tools) * upstreams)
        client = Client(gateway.port, "modern")
        if client.search(wanted := f"up{upstreams - 1}__{tools[0]['name']}")[:1] != [wanted]:
            raise BenchError(f"{wanted} was not found by its name")
        times = cpu_ms(plan, gateway, [partial(client.search, query) for query, _ in _real_queries(plan)])
        size = gateway.resident_mib()
    return [
        figure_row(f"{name}, CPU", times, "ms", plan.target(1)),
        figure_row(f"{name}, memory", [size], "MiB", None),
    ]


def hits_by_words(name: str, plan: Plan) -> list[Row]:
    with _real_catalog(plan, {}) as gateway:
        first, in_five = _hit_rates(plan, gateway)
    table = shared("tool-search/SOURCE.md").read_text()
    baselines = re.findall(r"^\| (.+) \| ([\d.]+) \| ([\d.]+) \|$", table, re.MULTILINE)
    return [
        *(hit_row(f"baseline {method}", float(one), float(five)) for method, one, five in baselines),
        hit_row(f"trunkline, {name}", first, in_five, plan.target(72), plan.target(90.5)),
    ]


def hits_with_meaning(name: str, plan: Plan) -> list[Row]:
    with servers.running([*python_program("embeddings"), MODEL], servers.printed_ports, {}) as model:
        embeddings = {"url": f"http://127.0.0.1:{model.port}/v1/embeddings", "model": MODEL}
        with _real_catalog(plan, {"search": {"embeddings": embeddings}}) as gateway:
            servers.wait_until("the vectors", lambda: "every tool has its vector" in gateway.output(), 600)
            first, in_five = _hit_rates(plan, gateway)
            counted = f'trunkline_searches_total{{ranking="meaning"}} {len(_real_queries(plan))}\n'
            if counted not in gateway.get(gateway.second_port, "/metrics"):
                raise BenchError("some searches went by words alone")
    return [hit_row(f"trunkline, {name}", first, in_five, plan.target(74), plan.target(92.5))]


def cpu_ms(plan: Plan, gateway: Server, requests: Sequence[Callable[[], object]]) -> list[float]:
    """For each round, the CPU time of one request."""
    requests[0]()
    gateway.wait_until_idle()
    times = []
    for _ in range(plan.rounds):
        before = gateway.cpu_seconds()
        for request in requests:
            request()
        times.append((gateway.cpu_seconds() - before) * 1000 / len(requests))
    return times


def _real_tools() -> list[Json]:
    tools: list[Json] = json.loads(shared("tool-search/tools.json").read_text())
    return tools


def _real_queries(plan: Plan) -> list[tuple[str, list[str]]]:
    entries = map(json.loads, shared("tool-search/queries.jsonl").read_text().strip().split("\n"))
    return [(entry["query"], entry["tools"]) for entry in entries][:: 20 if plan.smoke else 1]


@contextmanager
def _real_catalog(plan: Plan, settings: Json) -> Iterator[Server]:
    tools = _real_tools()
    with servers.upstream(plan, tools=tools) as upstream:
        settings = servers.one_upstream({"url": upstream.url}) | {"discovery": "search"} | settings
        with servers.trunkline(plan, settings) as gateway:
            servers.wait_for_tools(gateway, len(tools))
            yield gateway


def _hit_rates(plan: Plan, gateway: Server) -> tuple[float, float]:
    client = Client(gateway.port, "modern")
    answers = [(client.search(query), set(right)) for query, right in _real_queries(plan)]

    def rate(among: int) -> float:
        return 100 * sum(not right.isdisjoint(found[:among]) for found, right in answers) / len(answers)

    return rate(1), rate(5)
