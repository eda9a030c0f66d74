"""What a script costs before it does anything, and what stays in memory after it."""

import time
from statistics import median, quantiles

import servers
from client import Client
from plan import BenchError, Plan
from report import Row, figure_row
from servers import Server

EMPTY_SCRIPT = {"name": "run_script", "arguments": {"code": "return 1"}}


def empty_script(name: str, plan: Plan) -> list[Row]:
    """Each round starts two gateways. The one without scripts answers as many plain calls."""
    count = plan.sized(200, smoke=20)
    times: list[float] = []
    sizes, plain_sizes = [], []
    with servers.upstream(plan) as upstream:
        settings = servers.one_upstream({"url": upstream.url})
        for _ in range(plan.rounds):
            with servers.trunkline(plan, settings | {"scripts": True}) as gateway:
                client = Client(gateway.port, "modern")
                client.call("small")
                times += [_script_ms(client) for _ in range(count)]
                sizes.append(_idle_mib(gateway))
            with servers.trunkline(plan, settings) as gateway:
                client = Client(gateway.port, "modern")
                for _ in range(count + 1):
                    client.call("small")
                plain_sizes.append(_idle_mib(gateway))
    added = [size - plain for size, plain in zip(sizes, plain_sizes, strict=True)]
    slowest = quantiles(times, n=100, method="inclusive")[-1]
    return [
        figure_row(f"{name}, median", [median(times)], "ms", plan.target(10)),
        figure_row(f"{name}, 99th percentile", [slowest], "ms", plan.target(10)),
        figure_row(f"{name}, idle memory without scripts", plain_sizes, "MiB", None),
        figure_row(f"{name}, idle memory that scripts add", added, "MiB", plan.target(2)),
    ]


def _script_ms(client: Client) -> float:
    started = time.perf_counter()
    result = client.request("tools/call", EMPTY_SCRIPT)
    elapsed = time.perf_counter() - started
    if result["content"][0]["text"] != "1":
        raise BenchError(f"the script gave {result}")
    return elapsed * 1000


def _idle_mib(gateway: Server) -> float:
    """Waits for the scripts' processes to end, since the figure leaves children out."""
    servers.wait_until("the scripts' processes to end", lambda: not gateway.has_children(), 10)
    gateway.wait_until_idle()
    return gateway.resident_mib()
