"""The company's config on two replicas, under a steady load and one fault after another."""

import json
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import company_cost
import databases
import servers
import soak_load
import users
from client import Json
from databases import Postgres
from plan import BenchError, Plan
from report import Row, figure_row
from servers import Server
from soak_load import NO_ANSWER, Record

USERS = 50
OUTAGE_SECONDS = 2
CALM_SECONDS = 3
# How often a write may have run, by what its caller was told.
ALLOWED_RUNS = {
    "ok": {1},
    "unavailable": {0},
    "outcome_unknown": {0, 1},
    "timeout": {0, 1},
    NO_ANSWER: {0, 1},
}


class Restartable:
    """A server that comes back on the same port."""

    def __init__(self, stack: ExitStack, start: Callable[[], AbstractContextManager[Server]]) -> None:
        self._start = start
        self._running = stack.enter_context(ExitStack())
        self.server = self._running.enter_context(start())

    def restart(self, stop: signal.Signals, outage_seconds: float = OUTAGE_SECONDS) -> None:
        self.server.stop(stop)
        self._running.close()
        time.sleep(outage_seconds)
        self.server = self._running.enter_context(self._start())

    def hang(self) -> None:
        os.kill(self.server.pid, signal.SIGSTOP)
        try:
            time.sleep(2 * OUTAGE_SECONDS)
        finally:
            os.kill(self.server.pid, signal.SIGCONT)


@dataclass(frozen=True)
class Cluster:
    # Holds the upstreams' ledger, and each replica's audit file.
    folder: Path
    database: Postgres
    postgres: Restartable
    valkey: Restartable
    upstreams: list[Restartable]
    # Only the second is restarted, so that a leak in the first has the whole run to show.
    replicas: list[Restartable]
    # The access token of each user, all of whom have connected an account.
    tokens: list[str]

    def faults(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """One at a time, without end."""
        for first, second in cycle([self.upstreams, self.upstreams[::-1]]):
            yield "an upstream killed", partial(first.restart, signal.SIGKILL)
            yield "a reload", self._reload
            yield "an upstream hung", second.hang
            yield "an upstream sent garbage", partial(self._lose_replies, first, "garbage")
            yield "an upstream reset its connections", partial(self._lose_replies, second, "reset")
            yield "clients stalled and left", self._stall_clients
            yield "Valkey paused", self.valkey.hang
            yield "Valkey restarted", partial(self.valkey.restart, signal.SIGKILL)
            # SIGINT is PostgreSQL's fast shutdown, which ends its sessions.
            yield "PostgreSQL restarted", partial(self.postgres.restart, signal.SIGINT)
            yield "a replica restarted", partial(self.replicas[1].restart, signal.SIGTERM)

    def _lose_replies(self, upstream: Restartable, fault: str) -> None:
        file = self.folder / f"fault-{upstream.server.port}"
        file.write_text(fault)
        spoiled = self.folder / "spoiled"
        spoiled.unlink(missing_ok=True)
        servers.wait_until("a reply to be lost", spoiled.exists)
        time.sleep(OUTAGE_SECONDS)
        file.unlink()

    def _stall_clients(self) -> None:
        gateway = self.replicas[0].server

        def held() -> tuple[float, float]:
            """The open streams, and how many of the unread results are buffered."""
            buffered = gateway.metric("trunkline_buffered_bytes")
            return gateway.metric("trunkline_streams"), buffered // soak_load.UNREAD_RESULT_BYTES

        with soak_load.stalled_clients(gateway.port, self.tokens[0], self.folder):
            servers.wait_until("the clients to stall", lambda: min(held()) > 0)
            time.sleep(OUTAGE_SECONDS)
        servers.wait_until("what the clients held to be freed", lambda: held() == (0, 0))

    def _reload(self) -> None:
        for replica in self.replicas:
            _change_a_rule(replica.server)


def soak(name: str, plan: Plan) -> list[Row]:
    """A loss fails the case. Memory gets a verdict."""
    with _cluster(plan) as cluster:
        tokens = cluster.tokens
        ports = [replica.server.port for replica in cluster.replicas]
        records = soak_load.read_as_each(ports[0], tokens, "before")
        with soak_load.steady(ports, tokens, records):
            faults, sizes = _suffer(cluster, plan.soak_seconds)
        # A new process has the connections from the store alone.
        cluster.replicas[1].restart(signal.SIGTERM, 0)
        records += soak_load.read_as_each(ports[1], tokens, "after")
        _check_connections(records)
        _check_writes(records, Counter((cluster.folder / "ledger").read_text().split()))
        lines = _check_audit(cluster, records)

    third = len(sizes) // 3
    middle, last = median(sizes[third : -third or None]), median(sizes[-third:])
    heading = (f"{name}, passed after {plan.soak_seconds:,} s", "count")
    outcomes = Counter(f"{each.tool}s that ended as `{each.outcome}`" for each in records)
    counts = {**faults, **dict(sorted(outcomes.items())), "audit lines, in the files and the store": lines}
    memory = f"{name}, memory in the last third ({last:.1f} MiB) against the middle one ({middle:.1f} MiB)"
    failed_reads = sum(each.tool == "read" and each.outcome not in ("ok", NO_ANSWER) for each in records)
    return [
        *(Row(heading, (what, f"{count:,}")) for what, count in counts.items()),
        figure_row(f"{name}, reads that failed", [failed_reads], "calls", plan.target(0)),
        figure_row(memory, [last / middle], "times", plan.target(1.05)),
    ]


@contextmanager
def _cluster(plan: Plan) -> Iterator[Cluster]:
    with ExitStack() as stack:
        folder, data = (Path(stack.enter_context(TemporaryDirectory())) for _ in range(2))
        provider = stack.enter_context(users.provider())
        database, start_postgres = databases.new_postgres(data)
        postgres = Restartable(stack, start_postgres)
        valkey = Restartable(stack, partial(servers.valkey, servers.free_port()[0]))
        upstreams = [
            Restartable(stack, partial(servers.mock, folder, servers.free_port()[0])) for _ in range(2)
        ]

        health = {"interval": "500ms", "failures": 2}
        entry = {"url": [each.server.url for each in upstreams], "timeout": "10s", "health": health}
        settings = company_cost.settings(provider, entry) | database.settings()
        settings["cluster"]["redis"] = f"redis://127.0.0.1:{valkey.server.port}"
        replicas = []
        for number in range(2):
            port, _ = servers.free_port()
            settings.setdefault("public_url", f"http://127.0.0.1:{port}")
            # The arguments say which call a line is for.
            audit = settings["audit"] | {"path": str(folder / f"audit{number}.jsonl"), "arguments": True}
            start = partial(servers.trunkline, plan, settings | {"audit": audit}, port=port)
            replicas.append(Restartable(stack, start))
        tokens = company_cost.sign_in_and_connect(plan.sized(USERS, smoke=4), provider, replicas[0].server)
        yield Cluster(folder, database, postgres, valkey, upstreams, replicas, tokens)


def _suffer(cluster: Cluster, seconds: int) -> tuple[Counter[str], list[float]]:
    """How often each fault came, which is at least once, and the first replica's memory after each."""
    faults, sizes, deadline = Counter[str](), [], time.monotonic() + seconds
    for fault, cause in cluster.faults():
        if fault in faults and time.monotonic() > deadline:
            break
        cause()
        time.sleep(CALM_SECONDS)
        faults[fault] += 1
        sizes.append(cluster.replicas[0].server.resident_mib())
        print(f"{fault}: {sizes[-1]:.1f} MiB", file=sys.stderr)
    return faults, sizes


def _change_a_rule(gateway: Server) -> None:
    reloads, file = gateway.output().count("config reloaded"), gateway.folder / "trunkline.json"
    config = json.loads(file.read_text())
    config["policy"][0]["when_args"] = f"args.query in ['forbidden since reload {reloads}']"
    draft = file.with_suffix(".new")
    draft.write_text(json.dumps(config, indent=1))
    draft.replace(file)
    os.kill(gateway.pid, signal.SIGHUP)
    servers.wait_until("the reload", lambda: gateway.output().count("config reloaded") > reloads)


def _check_connections(records: list[Record]) -> None:
    """Each user's calls must all have reached the upstream with one token, which is nobody else's."""
    if unexpected := [each for each in records if each.outcome not in ALLOWED_RUNS]:
        raise BenchError(f"{len(unexpected)} calls ended in a way that no fault explains: {unexpected[0]}")
    pairs = {(each.user, each.credential) for each in records if each.outcome == "ok"}
    if not len(pairs) == len({user for user, _ in pairs}) == len({credential for _, credential in pairs}):
        raise BenchError("a call reached the upstream without its user's own token")


def _check_writes(records: list[Record], runs: Counter[str]) -> None:
    writes = [each for each in records if each.tool == "write"]
    for write in writes:
        if runs[write.id] not in ALLOWED_RUNS[write.outcome]:
            raise BenchError(f"{write.id} ended as {write.outcome}, and ran {runs[write.id]} times")
    # Otherwise a gateway that refuses everything would pass.
    if (done := sum(each.outcome == "ok" for each in writes)) < 0.8 * len(writes):
        raise BenchError(f"only {done} of {len(writes)} writes were done")


def _check_audit(cluster: Cluster, records: list[Record]) -> int:
    """Each answered call must have one line with its outcome, and the store as many lines as the files."""
    # Lines reach the files every 50 ms.
    time.sleep(1)
    texts = (text for file in cluster.folder.glob("audit*.jsonl") for text in file.read_text().splitlines())
    lines: list[Json] = [json.loads(text) for text in texts]
    written = Counter((line.get("arguments", {}).get("query"), line["outcome"]) for line in lines)
    answered = (each for each in records if each.outcome != NO_ANSWER)
    if wrong := [each for each in answered if written[each.id, each.outcome] != 1]:
        raise BenchError(f"{len(wrong)} answered calls have no audit line, or several: {wrong[0]}")

    stored = partial(cluster.database.run, "SELECT sum(call_count) FROM calls")
    with suppress(BenchError):
        servers.wait_until("the call log", lambda: stored() >= len(lines), seconds=30)
    if stored() != len(lines):
        raise BenchError(f"the audit files have {len(lines):,} lines, and the call log {stored():,}")
    return len(lines)
