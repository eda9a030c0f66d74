"""What a call costs with all that a company turns on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import credentials
import databases
import guard_cost
import samples
import servers
import users
from browser import Browser
from client import Client, Json
from company import CallLog
from load import Load, interleave
from plan import BenchError, Plan
from report import Row, call_row, figure_row, ratio_row
from servers import Server, one_upstream

USERS = 100


def settings(provider: Server, upstream_entry: Json) -> Json:
    """Login, each user's own account at the upstream, 50 rules, a rate limit, a guard and the call log."""
    own_account = {"credentials": {"authorization_code": {"issuer": provider.origin}}}
    return {
        **one_upstream(upstream_entry | own_account),
        **guard_cost.GUARDS,
        "auth": {"login": users.login_settings(provider)},
        "policy": samples.rules(50, "*", samples.CEL_CONDITION),
        "rate_limits": samples.UNREACHED_RATE_LIMITS,
        "audit": {"keep": "90d"},
    }


def sign_in_and_connect(count: int, provider: Server, gateway: Server) -> list[str]:
    """The users' access tokens."""

    def visit(browser: Browser) -> str:
        token = users.get_access_token(browser, gateway)
        users.connect_account(browser, gateway, "bench")
        return token

    return users.for_each_user(count, provider, visit)


def calls(name: str, plan: Plan) -> list[Row]:
    """100 users call one tool in turn, on one worker and on two. The store is SQLite."""
    with (
        servers.upstream(plan) as upstream,
        servers.nginx(upstream) as nginx,
        users.provider() as provider,
        _gateway(plan, provider, upstream, workers=1) as (one_worker, one_log),
        _gateway(plan, provider, upstream, workers=2) as (two_workers, two_log),
    ):
        one_log.wait_until_written()
        idle_mib = one_log.gateway.resident_mib()
        plain = replace(one_worker, proxy=nginx, finish=None)
        # In the middle, so that each of its rounds is next to both that it is compared with.
        baseline, one, two = interleave(plan, plain, one_worker, two_workers)
        dropped = one_log.dropped() + two_log.dropped()

    def target(most: float) -> float | None:
        """A dropped line is CPU time saved, so such a ratio gets no verdict."""
        return None if dropped else plan.target(most)

    return [
        call_row(name, one, baseline, target(3)),
        call_row(f"{name}-two-workers", two, baseline, None),
        ratio_row(f"{name}, CPU a call on two workers", two, one, "on one", "cpu_us", target(1.15)),
        figure_row(f"{name}, audit lines dropped", [dropped], "lines", plan.target(0)),
        figure_row(f"{name}, memory when idle", [idle_mib], "MiB", plan.target(40)),
    ]


@contextmanager
def _gateway(plan: Plan, provider: Server, upstream: Server, workers: int) -> Iterator[tuple[Load, CallLog]]:
    config = settings(provider, {"url": upstream.url})
    with (
        databases.empty("sqlite") as database,
        servers.trunkline(plan, config | database.settings(), workers) as gateway,
    ):
        tokens = sign_in_and_connect(plan.sized(USERS, smoke=4), provider, gateway)
        load = credentials.warm_load(plan, gateway, tokens, Client(upstream.port, "modern"))
        client = Client(gateway.port, "modern")
        client.headers["Authorization"] = f"Bearer {tokens[0]}"
        guard_cost.require_guard(gateway, client)
        _require_rules(client)
        log = CallLog(gateway, database)
        yield replace(load, finish=log.wait_until_written), log


def _require_rules(client: Client) -> None:
    reply = client.reply_as_bytes("tools/call", {"name": "small", "arguments": {"query": "forbidden 44"}})
    if not json.loads(reply).get("result", {}).get("isError") or b"denied" not in reply:
        raise BenchError(f"the rules let a forbidden call through: {reply[:300]!r}")
