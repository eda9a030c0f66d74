"""A made-up company, and its gateway with the call log on."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import databases
import samples
import servers
from client import ISSUER, Json
from databases import Database, DatabaseKind
from plan import BenchError, Plan
from servers import Server

USERS, TEAMS, UPSTREAMS = 1000, 20, 10
UPSTREAM_TOOLS = samples.tools(20)
TOOLS = [f"up{number}__{tool['name']}" for tool in UPSTREAM_TOOLS for number in range(UPSTREAMS)]

HOUR, DAY = 3600, 86_400
# A call is counted in this many rows of `call_usage` of each span.
BREAKDOWNS = 6


def user_claims(number: int) -> Json:
    subject = f"user{number:06}"
    team = f"team{number % TEAMS:02}"
    return {"iss": ISSUER["issuer"], "sub": subject, "email": f"{subject}@example.com", "team": team}


@dataclass(frozen=True)
class CallLog:
    gateway: Server
    database: Database

    def dropped(self) -> int:
        return int(self.gateway.metric("trunkline_audit_dropped_total"))

    def stored(self) -> int:
        return self.database.run("SELECT sum(call_count) FROM calls")

    def wait_until_counted(self, calls: int, since: int = 0) -> None:
        """Until the rollups, which are written last, have this many calls from the day of `since` on."""
        rows = f"span = {DAY} AND bucket >= {since - since % DAY}"
        total = f"SELECT sum(call_count) FROM call_usage WHERE {rows}"
        self._wait(f"{calls:,} calls to be counted", lambda: self.database.run(total) >= calls * BREAKDOWNS)

    def wait_until_written(self) -> None:
        """Until every call that the gateway has served is counted in the store, or as dropped."""
        self.wait_until_counted(int(self.gateway.metric("trunkline_calls_total")) - self.dropped())

    def wait_for_line_after(self, moment: float) -> None:
        newest = "SELECT max(last_at) FROM calls WHERE failed = 0"
        # A line's time is cut to the millisecond.
        self._wait("the log to catch up", lambda: self.database.run(newest) >= int(moment * 1000) * 1000)

    def require_none_dropped(self) -> None:
        if dropped := self.dropped():
            raise BenchError(f"{dropped:,} lines were dropped")

    def _wait(self, what: str, condition: Callable[[], bool]) -> None:
        def after_a_pause() -> bool:
            # Asking the store takes CPU time from the writer.
            time.sleep(0.05)
            return condition()

        servers.wait_until(what, after_a_pause)


@contextmanager
def upstream(plan: Plan) -> Iterator[Server]:
    with servers.upstream(plan, tools=UPSTREAM_TOOLS) as server:
        yield server


@contextmanager
def gateway(plan: Plan, upstream: Server, settings: Json) -> Iterator[Server]:
    with servers.trunkline(plan, servers.many_upstreams(upstream, UPSTREAMS) | settings) as server:
        servers.wait_for_tools(server, len(TOOLS))
        yield server


@contextmanager
def call_log(plan: Plan, upstream: Server, kind: DatabaseKind, settings: Json) -> Iterator[CallLog]:
    audit = {"audit": {"keep": "90d", "team": "caller.team"}}
    with (
        databases.empty(kind) as database,
        gateway(plan, upstream, audit | database.settings() | settings) as server,
    ):
        yield CallLog(server, database)
