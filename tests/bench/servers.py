"""Starts the upstream and the proxies on loopback, and reads what they use from the kernel."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from client import ISSUER, PATIENCE_SECONDS, Era, Json, compact
from plan import BenchError, Plan

# Given a server's output so far, says on which ports it listens.
FindPorts = Callable[[str], list[int] | None]


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    # The upstream's TLS port, or trunkline's admin port.
    second_port: int
    folder: Path

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.origin}/mcp"

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, without its children's."""
        # The clock of clock_getcpuclockid(3), which Python lacks. /proc has only hundredths of a second.
        return time.clock_gettime(~self.pid << 3 | 2)

    def resident_mib(self) -> float:
        return self._status_mib("VmRSS")

    def peak_mib(self) -> float:
        return self._status_mib("VmHWM")

    def has_children(self) -> bool:
        return any(path.read_text() for path in Path(f"/proc/{self.pid}/task").glob("*/children"))

    def wait_until_idle(self, beside_load: bool = False) -> None:
        """So that work left over is not counted in what comes next. A light load may go on."""

        def is_idle() -> bool:
            before = self.cpu_seconds()
            time.sleep(0.05)
            return self.cpu_seconds() - before < (0.015 if beside_load else 0.002)

        wait_until("the proxy to be idle", is_idle)

    def stop(self, how: signal.Signals) -> None:
        """Waits for it to exit. Unless it is killed, it must exit cleanly."""

        def exit_status() -> int | None:
            # `running` reaps it.
            exited = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return None if exited is None else exited.si_status

        os.kill(self.pid, how)
        wait_until("a server to exit", lambda: exit_status() is not None)
        if how != signal.SIGKILL and exit_status() != 0:
            raise BenchError(f"after {how.name}, a server exited with {exit_status()}")

    def get(self, port: int, path: str) -> str:
        with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def metric(self, name: str) -> float:
        """The sum of trunkline's series with this name."""
        text = self.get(self.second_port, "/metrics")
        if f"# TYPE {name.removesuffix('_total')}" not in text:
            raise BenchError(f"there is no metric {name}")
        return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))

    def output(self) -> str:
        return (self.folder / "output.log").read_text()

    def _status_mib(self, field: str) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def wait_until(what: str, condition: Callable[[], object], seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting for {what}")
        time.sleep(0.01)


def hand_over(folder: Path, user: int | None) -> None:
    """Gives a folder and its files to the user who will run a server, if that is someone else."""
    if user is not None:
        for path in (folder, *folder.iterdir()):
            os.chown(path, user, user)


@contextmanager
def running(
    command: Sequence[str | Path], find_ports: FindPorts, files: dict[str, bytes], user: int | None = None
) -> Iterator[Server]:
    """Runs a command until the block ends, in a new folder that holds `files`."""
    no_proxy = ",".join(filter(None, ["127.0.0.1", os.environ.get("NO_PROXY") or os.environ.get("no_proxy")]))
    environment = os.environ | {"TRUNKLINE_LOG": "info", "NO_PROXY": no_proxy, "no_proxy": no_proxy}
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        hand_over(Path(folder), user)
        log = Path(folder, "output.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                user=user,
                group=user,
            )
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while (ports := find_ports(log.read_text())) is None:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError("it did not start")
                time.sleep(0.001)
            yield Server(process.pid, ports[0], ports[-1], Path(folder))
        except BenchError as error:
            if tail := log.read_text()[-2000:]:
                error.add_note(f"{Path(command[0]).name} wrote:\n{tail}")
            raise
        finally:
            process.terminate()
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def printed_ports(output: str) -> list[int] | None:
    line = re.search(r"^\d[\d ]*\n", output, re.MULTILINE)
    return [int(port) for port in line[0].split()] if line else None


def free_port() -> tuple[int, FindPorts]:
    """For a server that can't listen on port 0."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port: int = placeholder.getsockname()[1]
    return port, _once_open(port)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _once_open(port: int) -> FindPorts:
    return lambda _output: [port] if is_listening(port) else None


@contextmanager
def upstream(plan: Plan, era: Era = "modern", tools: list[Json] | None = None) -> Iterator[Server]:
    command = [str(plan.upstream), era, "--certificate", "certificate.pem"]
    command += ["--large-bytes", str(plan.sized(2**20, smoke=2**16))]
    command += ["--tools", "tools.json"] if tools else []
    with running(command, printed_ports, {"tools.json": compact(tools)}) as server:
        yield server


@contextmanager
def mock(folder: Path, port: int = 0) -> Iterator[Server]:
    """The upstream in mock_server.py."""
    command = [sys.executable, str(Path(__file__).with_name("mock_server.py")), str(folder), str(port)]
    with running(command, printed_ports, {}) as server:
        yield server


@contextmanager
def valkey(port: int) -> Iterator[Server]:
    command = ["valkey-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with running(command, _once_open(port), {}) as server:
        yield server


@contextmanager
def nginx(upstream: Server, tls: bool = False) -> Iterator[Server]:
    port, once_open = free_port()
    config = Template(Path(__file__).with_name("nginx.conf").read_text()).substitute(
        port=port,
        upstream_port=upstream.second_port if tls else upstream.port,
        upstream_scheme="https" if tls else "http",
    )
    command = ["nginx", "-p", ".", "-c", "nginx.conf", "-e", "stderr"]
    with running(command, once_open, {"nginx.conf": config.encode()}) as server:
        yield server


def trunkline(
    plan: Plan, settings: Json, workers: int | None = 1, port: int = 0
) -> AbstractContextManager[Server]:
    return trunkline_from(plan.gateway, settings, workers, port)


@contextmanager
def trunkline_from(binary: Path, settings: Json, workers: int | None, port: int = 0) -> Iterator[Server]:
    def logged_ports(output: str) -> list[int] | None:
        entries = (json.loads(line) for line in output.split("\n")[:-1] if '"listening"' in line)
        ports = {entry["listener"]: int(entry["url"].rpartition(":")[2]) for entry in entries}
        return [ports["mcp"], ports["admin"]] if len(ports) == 2 else None

    config = {"state_dir": "state", "auth": {"jwt": [ISSUER]}, **settings}
    command = [str(binary), "serve", "-c", "trunkline.json"]
    command += ["--listen", f"127.0.0.1:{port}", "--admin-listen", "127.0.0.1:0"]
    command += ["--workers", str(workers)] if workers else []
    with running(command, logged_ports, {"trunkline.json": json.dumps(config, indent=1).encode()}) as server:
        yield server


def one_upstream(entry: Json) -> Json:
    return {"upstreams": {"bench": {"prefix": "", **entry}}}


def many_upstreams(upstream: Server, count: int) -> Json:
    """One server under many names: `up0`, `up1` and so on."""
    return {"upstreams": {f"up{number}": {"url": upstream.url} for number in range(count)}}


def wait_for_tools(gateway: Server, count: int) -> None:
    def listed() -> int:
        status = json.loads(gateway.get(gateway.second_port, "/status.json"))
        return sum(upstream["tools"]["listed"] for upstream in status["upstreams"])

    wait_until(f"{count} tools to be listed", lambda: listed() >= count)
