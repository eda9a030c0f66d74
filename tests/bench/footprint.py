"""Memory, and the time to start."""

import gzip
import json
import resource
import socket
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import servers
from client import PATIENCE_SECONDS, Client
from plan import BenchError, Plan, Skipped, shared
from report import Row, figure_row

# One source address has too few ports for more.
STREAMS_AN_ADDRESS = 20_000


def start_up(name: str, plan: Plan) -> list[Row]:
    """From starting the process, with default workers and no saved catalog, to the first answered call."""
    times, sizes = [], []
    with servers.upstream(plan) as upstream:
        settings = servers.many_upstreams(upstream, plan.sized(1))
        for _ in range(plan.rounds):
            started = time.perf_counter()
            with servers.trunkline(plan, settings, workers=None) as gateway:
                Client(gateway.port, "modern").call("up0__small")
                times.append((time.perf_counter() - started) * 1000)
                gateway.wait_until_idle()
                sizes.append(gateway.resident_mib())
    return [
        figure_row(f"{name}, to the first answered call", times, "ms", plan.target(100)),
        figure_row(f"{name}, memory when idle", sizes, "MiB", plan.target(22)),
    ]


def idle_streams(name: str, plan: Plan) -> list[Row]:
    """10,000 callers, each with an open `subscriptions/listen`."""
    count = plan.sized(10_000, smoke=100)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most_files < count + 500:
        raise Skipped(f"{count:,} streams need more than the {most_files:,} open files of `ulimit -Hn`")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    limits = {"limits": {"max_streams": count + 100, "max_connections": count + 100}}
    with (
        servers.upstream(plan) as upstream,
        servers.trunkline(plan, servers.one_upstream({"url": upstream.url}) | limits) as gateway,
        ExitStack() as streams,
    ):
        Client(gateway.port, "modern").call("small")
        gateway.wait_until_idle()
        size_before = gateway.resident_mib()
        for number in range(count):
            _listen(streams.enter_context(socket.socket()), gateway.port, number)
        gateway.wait_until_idle()
        size = gateway.resident_mib()
        if f"\ntrunkline_streams {count}\n" not in gateway.get(gateway.second_port, "/metrics"):
            raise BenchError(f"not all of the {count} streams stayed open")
    return [
        figure_row(f"{name}, memory", [size], "MiB", None),
        figure_row(f"{name}, memory a stream", [(size - size_before) * 1024 / count], "KiB", plan.target(16)),
    ]


def _listen(stream: socket.socket, port: int, number: int) -> None:
    stream.settimeout(PATIENCE_SECONDS)
    if number >= STREAMS_AN_ADDRESS:
        stream.bind((f"127.0.0.{1 + number // STREAMS_AN_ADDRESS}", 0))
    stream.connect(("127.0.0.1", port))
    wanted = {"notifications": {"toolsListChanged": True}}
    stream.sendall(Client(port, "modern", f"user{number}").request_as_bytes("subscriptions/listen", wanted))
    received = b""
    while b"subscriptions/acknowledged" not in received:
        received += (piece := stream.recv(4096))
        if not piece or not b"HTTP/1.1 200".startswith(received[:12]):
            raise BenchError(f"stream {number} was refused: {received[:500]!r}")


def large_openapi(name: str, plan: Plan) -> list[Row]:
    """From starting the process to having every operation listed, for the largest YAML and JSON files."""
    rows = []
    for file in large_openapi_files(plan):
        loads = [load_openapi(plan, file) for _ in range(plan.rounds)]
        label = f"{name}, {file.removesuffix('.gz')}"
        rows += [
            figure_row(f"{label}, to load", [each.elapsed_ms for each in loads], "ms", plan.target(2000)),
            figure_row(f"{label}, peak memory", [each.peak_mib for each in loads], "MiB", plan.target(200)),
        ]
    return rows


def large_openapi_files(plan: Plan) -> list[str]:
    return ["petstore.yaml"] if plan.smoke else ["stripe.yaml.gz", "kubernetes.json.gz"]


@dataclass(frozen=True)
class OpenapiLoad:
    elapsed_ms: float
    cpu_ms: float
    peak_mib: float


def load_openapi(plan: Plan, file: str) -> OpenapiLoad:
    manifest = {entry["file"]: entry for entry in json.loads(shared("openapi/manifest.json").read_text())}
    content = shared(f"openapi/{file}").read_bytes()
    with TemporaryDirectory() as folder, servers.upstream(plan) as upstream:
        path = Path(folder, file.removesuffix(".gz"))
        path.write_bytes(gzip.decompress(content) if file.endswith(".gz") else content)
        # The addresses in the file are real services.
        entry = {"type": "rest", "url": f"http://127.0.0.1:{upstream.port}", "openapi": str(path)}
        settings = {"upstreams": {f"api{number}": entry for number in range(plan.sized(1))}}
        started = time.perf_counter()
        with servers.trunkline(plan, settings) as gateway:
            servers.wait_for_tools(gateway, plan.sized(manifest[file]["operations"]))
            elapsed_ms = (time.perf_counter() - started) * 1000
            gateway.wait_until_idle()
            return OpenapiLoad(elapsed_ms, gateway.cpu_seconds() * 1000, gateway.peak_mib())
