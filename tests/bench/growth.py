"""Whether cost grows no faster than the work: each case runs at its usual size and at ten times that."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import calls
import credentials
import discovery
import footprint
import samples
import servers
import users
from calls import Calls
from client import Client
from load import Load, Round, interleave
from plan import Plan
from report import Row, growth_row
from servers import one_upstream


def tools_listed(name: str, plan: Plan) -> list[Row]:
    """A list of 1,000 tools, and of 10,000."""
    with ExitStack() as stack:
        listings = [stack.enter_context(discovery.listing(each)) for each in _both_sizes(plan)]
        one_round, count = replace(plan, rounds=1), 5 if plan.smoke else 100
        turns = [
            [discovery.cpu_ms(one_round, gateway, [request] * count)[0] for gateway, request in listings]
            for _ in range(plan.rounds)
        ]
    return [_row(plan, f"{name}, CPU a list", turns, "ms")]


def result_size(name: str, plan: Plan) -> list[Row]:
    """A result of 1 MiB, and of 10 MiB."""
    with ExitStack() as stack:
        loads = [
            stack.enter_context(Calls(None, tool="large").loads(each, calls.FEW_CONNECTIONS))[0]
            for each in _both_sizes(plan)
        ]
        rounds = interleave(calls.with_long_rounds(plan), *loads)
    return [_row(plan, f"{name}, CPU a call", _cpu_us(rounds), "µs")]


def rules(name: str, plan: Plan) -> list[Row]:
    """50 rules, and 500, which all judge each call's arguments."""
    with servers.upstream(plan) as upstream, ExitStack() as stack:
        direct, loads = Client(upstream.port, "modern"), []
        for each in _both_sizes(plan):
            policy = {"policy": samples.rules_on_arguments(each.sized(50), "small")}
            gateway = stack.enter_context(
                servers.trunkline(plan, one_upstream({"url": upstream.url}) | policy)
            )
            client = Client(gateway.port, "modern")
            requests = [client.call_as_bytes("small")]
            loads.append(Load(gateway, requests, client.call("small"), direct, plan.connections))
        rounds = interleave(plan, *loads)
    return [_row(plan, f"{name}, CPU a call", _cpu_us(rounds), "µs")]


def signed_in_users(name: str, plan: Plan) -> list[Row]:
    """1,000 users, and 10,000. The work is that of all of them, so that it is ten times as much."""
    counts = [each.sized(1000, smoke=3) for each in _both_sizes(plan)]
    with servers.upstream(plan) as upstream, users.provider() as provider, ExitStack() as stack:
        settings = one_upstream({"url": upstream.url}) | {"auth": {"login": users.login_settings(provider)}}
        sign_in_ms, loads = [], []
        for count in counts:
            gateway = stack.enter_context(servers.trunkline(plan, settings))
            gateway.wait_until_idle()
            before = gateway.cpu_seconds()
            tokens = users.for_each_user(count, provider, partial(users.get_access_token, gateway=gateway))
            sign_in_ms.append((gateway.cpu_seconds() - before) * 1000)
            loads.append(credentials.warm_load(plan, gateway, tokens, Client(upstream.port, "modern")))
        rounds = interleave(plan, *loads)
    credentials.require_every_user(plan, counts[1], rounds[1])
    call_ms = [
        [us * count / 1000 for us, count in zip(turn, counts, strict=True)] for turn in _cpu_us(rounds)
    ]
    return [
        _row(plan, f"{name}, CPU to sign all in", [sign_in_ms], "ms"),
        _row(plan, f"{name}, CPU for a call by each", call_ms, "ms"),
        _row(plan, f"{name}, memory", [[each[-1].resident_mib for each in rounds]], "MiB"),
    ]


def openapi_files(name: str, plan: Plan) -> list[Row]:
    """One upstream with a large file, and ten with the same file."""
    rows = []
    for file in footprint.large_openapi_files(plan):
        turns = [
            [footprint.load_openapi(each, file) for each in _both_sizes(plan)] for _ in range(plan.rounds)
        ]
        label = f"{name}, {file.removesuffix('.gz')}"
        rows += [
            _row(plan, f"{label}, CPU to load", [[each.cpu_ms for each in turn] for turn in turns], "ms"),
            _row(plan, f"{label}, peak memory", [[each.peak_mib for each in turn] for turn in turns], "MiB"),
        ]
    return rows


def _both_sizes(plan: Plan) -> tuple[Plan, Plan]:
    return plan, replace(plan, times=10)


def _cpu_us(rounds_of_loads: list[list[Round]]) -> list[list[float]]:
    return [[each.cpu_us for each in turn] for turn in zip(*rounds_of_loads, strict=True)]


def _row(plan: Plan, name: str, turns: Sequence[Sequence[float]], unit: str) -> Row:
    return growth_row(name, turns, unit, plan.target(12))
