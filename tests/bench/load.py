"""Rounds of wrk against proxies in turn, with every answer checked and the upstream's count matched."""

import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from client import Client, compact
from plan import BenchError, Plan
from servers import Server


@dataclass(frozen=True)
class Load:
    proxy: Server
    requests: Sequence[bytes]
    expected_text: str
    # Reaches the upstream's `count` tool.
    counter: Client
    connections: int
    cached: bool = False
    # Calls a second. 0 is as many as the proxy takes.
    rate: int = 0
    # Waits for work that the proxy does after it has answered, so that its CPU time counts.
    finish: Callable[[], None] | None = None


@dataclass(frozen=True)
class Round:
    answered: int
    cpu_us: float
    calls_a_second: float
    resident_mib: float
    median_us: float
    p99_us: float


def interleave(plan: Plan, *loads: Load) -> list[list[Round]]:
    """The rounds of each load. They take turns, so that a slow spell of the machine weighs on all."""
    if not plan.smoke:
        for load in loads:
            _warm_up(load)
    turns = [[run_round(load, plan.seconds) for load in loads] for _ in range(plan.rounds)]
    return [list(rounds) for rounds in zip(*turns, strict=True)]


def _warm_up(load: Load) -> None:
    """Long enough to send each request once, so that every token has been seen."""
    first = run_round(load, 1)
    if first.answered < len(load.requests):
        run_round(load, min(60, 2 * len(load.requests) // first.answered))


def run_round(load: Load, seconds: int) -> Round:
    count_before, cpu_before = _settled_count(load.counter), load.proxy.cpu_seconds()
    totals = _wrk(load, seconds)
    if load.finish:
        load.proxy.wait_until_idle()
        load.finish()
    cpu, resident = load.proxy.cpu_seconds() - cpu_before, load.proxy.resident_mib()
    load.proxy.wait_until_idle()
    reached, answered = _settled_count(load.counter) - count_before, totals["right"]

    # When wrk stops, each connection may have one call that it no longer waits for.
    least, most = (0, 0) if load.cached else (answered, answered + load.connections)
    if not least <= reached <= most:
        raise BenchError(f"{answered} calls were answered, and {reached} reached the upstream")
    rate = answered * 1e6 / totals["duration_us"]
    return Round(answered, cpu * 1e6 / answered, rate, resident, totals["median_us"], totals["p99_us"])


def _settled_count(client: Client) -> int:
    """The upstream's count of calls, once those still on their way have arrived."""
    previous = None
    while (count := int(client.call("count"))) != previous:
        previous = count
    return count


def _wrk(load: Load, seconds: int) -> dict[str, int]:
    with TemporaryDirectory() as folder:
        requests, expected = Path(folder, "requests"), Path(folder, "expected")
        requests.write_bytes(b"".join(request + b"\0" for request in load.requests))
        expected.write_bytes(b'"text":' + compact(load.expected_text))
        command = ["wrk", "--threads", "1", "--connections", str(load.connections)]
        command += ["--duration", f"{seconds}s", "--timeout", "20s"]
        command += ["--script", str(Path(__file__).with_name("check.lua"))]
        command += [f"http://127.0.0.1:{load.proxy.port}", "--", str(requests), str(expected), str(load.rate)]
        wrk = subprocess.run(command, capture_output=True, text=True, timeout=seconds + 60, check=False)
    if wrk.returncode != 0:
        raise BenchError(f"wrk failed: {wrk.stdout}{wrk.stderr}")
    totals: dict[str, int] = json.loads(wrk.stdout.splitlines()[-1])
    if totals["wrong"] or totals["socket_errors"] or not totals["right"]:
        raise BenchError(f"not every call was answered correctly: {totals} {wrk.stderr}")
    return totals
