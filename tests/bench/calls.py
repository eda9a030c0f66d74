"""What one call costs: a tool called over and over, through trunkline and through nginx in turn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

import samples
import servers
from client import Client, Era, Json, compact
from load import Load, interleave
from plan import Plan
from report import Row, call_row, figure_row, ratio_row
from servers import Server, one_upstream

# For results of 10 MiB. A round's end cuts off a call on each connection, whose CPU time still counts.
FEW_CONNECTIONS = 4


@dataclass(frozen=True)
class Calls:
    most_cpu_ratio: float | None
    client_era: Era = "modern"
    upstream_era: Era = "modern"
    tool: str = "small"
    workers: int | None = 1
    via: Literal["http", "cache", "stdio", "tls", "openapi"] = "http"

    def __call__(self, name: str, plan: Plan) -> list[Row]:
        # The size of a large call is its result, and that of a small one is how many come at once.
        connections = plan.connections if self.tool == "large" else plan.sized(plan.connections)
        with self.loads(plan, connections) as (ours, plain, _):
            rounds, baseline = interleave(plan, ours, plain)
        return [call_row(name, rounds, baseline, plan.target(self.most_cpu_ratio))]

    @contextmanager
    def loads(self, plan: Plan, connections: int) -> Iterator[tuple[Load, Load, Server]]:
        """Through trunkline, through nginx, and the upstream of both."""
        with (
            servers.upstream(plan, self.upstream_era) as upstream,
            servers.nginx(upstream, tls=self.via == "tls") as nginx,
            servers.trunkline(plan, one_upstream(self._entry(plan, upstream)), self.workers) as gateway,
        ):
            direct, client = Client(upstream.port, self.upstream_era), Client(gateway.port, self.client_era)
            text = direct.call(self.tool)
            # nginx can't translate or cache, so its client speaks the upstream's era and always gets there.
            request = Client(nginx.port, self.upstream_era).call_as_bytes(self.tool)
            plain = Load(nginx, [request], text, direct, connections)

            client.call(self.tool)  # Opens the upstream's session, and fills the cache.
            text = compact({"answer": text}).decode() if self.via == "openapi" else text
            counter = client if self.via == "stdio" else direct
            request = client.call_as_bytes(self.tool)
            yield Load(gateway, [request], text, counter, connections, self.via == "cache"), plain, upstream

    def _entry(self, plan: Plan, upstream: Server) -> Json:
        match self.via:
            case "http":
                return {"url": upstream.url}
            case "cache":
                return {"url": upstream.url, "tools": {self.tool: {"cache": {"ttl": "1h"}}}}
            case "stdio":
                return {"command": str(plan.upstream), "args": [self.upstream_era, "--stdio"]}
            case "tls":
                trust = {"ca_file": str(upstream.folder / "certificate.pem")}
                return {"url": f"https://127.0.0.1:{upstream.second_port}/mcp", "tls": trust}
            case "openapi":
                file = upstream.folder / "openapi.json"
                file.write_bytes(compact(samples.OPENAPI))
                return {"type": "rest", "url": f"http://127.0.0.1:{upstream.port}/api", "openapi": str(file)}


def ten_mib_result(name: str, plan: Plan) -> list[Row]:
    with Calls(None, tool="large").loads(replace(plan, times=10), FEW_CONNECTIONS) as (ours, plain, _):
        rounds, baseline = interleave(with_long_rounds(plan), ours, plain)
    return [call_row(name, rounds, baseline, plan.target(1.5))]


def with_long_rounds(plan: Plan) -> Plan:
    """For calls so slow that a short round would have too few of them."""
    return plan if plan.smoke else replace(plan, seconds=max(plan.seconds, 4))


def round_trip(name: str, plan: Plan) -> list[Row]:
    with Calls(None).loads(plan, connections=1) as (ours, plain, _):
        rounds, baseline = interleave(plan, ours, plain)
    return [
        ratio_row(f"{name}, median", rounds, baseline, "nginx", "median_us", plan.target(1.3)),
        ratio_row(f"{name}, 99th percentile", rounds, baseline, "nginx", "p99_us", plan.target(1.5)),
    ]


def guarded(
    name: str, plan: Plan, rules: Callable[[int, str], list[Json]], has_target: bool = True
) -> list[Row]:
    """With 50 policy rules, a rate limit that is never reached, and the audit file."""
    settings = {
        "policy": rules(plan.sized(50), "small"),
        "rate_limits": samples.UNREACHED_RATE_LIMITS,
        "audit": {"path": "audit.jsonl"},
    }
    with (
        Calls(None).loads(plan, plan.connections) as (bare, plain, upstream),
        servers.trunkline(plan, one_upstream({"url": upstream.url}) | settings) as gateway,
    ):
        client = Client(gateway.port, "modern")
        client.call("small")
        ours = Load(
            gateway, [client.call_as_bytes("small")], bare.expected_text, bare.counter, plan.connections
        )
        rounds, bare_rounds, baseline = interleave(plan, ours, bare, plain)
        # A dropped line would be CPU time saved.
        dropped = gateway.metric("trunkline_audit_dropped_total")
    most, most_added = (plan.target(1.8), plan.target(1.3)) if has_target else (None, None)
    return [
        call_row(name, rounds, baseline, most),
        ratio_row(f"{name}, CPU a call", rounds, bare_rounds, "with none of them", "cpu_us", most_added),
        figure_row(f"{name}, audit lines dropped", [dropped], "lines", plan.target(0)),
    ]


def crowded(name: str, plan: Plan) -> list[Row]:
    """10,000 tools on 100 upstreams, each called by a caller of its own, against one of each."""
    upstreams, tools = plan.sized(100, smoke=4), samples.tools(100)
    with (
        servers.upstream(plan, tools=tools) as upstream,
        servers.trunkline(plan, servers.many_upstreams(upstream, upstreams)) as large,
        servers.trunkline(
            plan, {"upstreams": {"up0": {"url": upstream.url, "expose": "tool000000"}}}
        ) as small,
    ):
        names = [f"up{number}__{tool['name']}" for tool in tools for number in range(upstreams)]
        direct = Client(upstream.port, "modern")

        def load(gateway: Server, names: list[str]) -> Load:
            servers.wait_for_tools(gateway, len(names))
            callers = (Client(gateway.port, "modern", f"user{number:06}") for number in range(len(names)))
            requests = [caller.call_as_bytes(tool) for caller, tool in zip(callers, names, strict=True)]
            gateway.wait_until_idle()
            return Load(gateway, requests, direct.call("small"), direct, plan.connections)

        rounds, baseline = interleave(plan, load(large, names), load(small, names[:1]))
    return [
        ratio_row(f"{name}, CPU a call", rounds, baseline, "with one of each", "cpu_us", plan.target(1.2)),
        figure_row(f"{name}, memory", [each.resident_mib for each in rounds], "MiB", None),
    ]
