"""What the call log adds to a call, and whether it keeps up."""

from dataclasses import replace
from random import Random

import company
from client import Client, sign_token
from databases import DatabaseKind
from load import Load, interleave, run_round
from plan import BenchError, Plan
from report import Row, figure_row, least_row, ratio_row
from servers import Server

TARGET_RATE = 5000
# A little over the target, since a round's last calls go unanswered.
RATE = 5050
SMOKE_RATE = 200
# Six times as long as the gateway holds counts back.
STEADY_SECONDS = 60


def cpu(name: str, plan: Plan, kind: DatabaseKind, is_mixed: bool) -> list[Row]:
    """Against a gateway with no audit and no store: at the target's rate, and then at full speed."""
    rate = SMOKE_RATE if plan.smoke else RATE
    calls = _mixed_calls(rate * plan.seconds) if is_mixed else [(0, company.TOOLS[0])]
    paces = {f"at {rate:,} a second": rate} | ({} if plan.smoke else {"at full speed": 0})
    rows = []
    with (
        company.upstream(plan) as upstream,
        company.call_log(plan, upstream, kind, {}) as log,
        company.gateway(plan, upstream, {}) as bare,
    ):
        ours = replace(_load(plan, log.gateway, upstream, calls), finish=log.wait_until_written)
        without = _load(plan, bare, upstream, calls)
        for label, pace in paces.items():
            dropped_before = log.dropped()
            rounds, baseline = interleave(plan, replace(ours, rate=pace), replace(without, rate=pace))
            dropped = log.dropped() - dropped_before
            # A dropped line is CPU time saved, so such a ratio gets no verdict.
            most = None if dropped else plan.target(2)
            rows += [
                ratio_row(f"{name}, CPU a call {label}", rounds, baseline, "with no log", "cpu_us", most),
                figure_row(f"{name}, dropped {label}", [dropped], "lines", plan.target(0) if pace else None),
            ]
    return rows


def keeps_up(name: str, plan: Plan, kind: DatabaseKind) -> list[Row]:
    """Mixed calls at a steady rate, which the store must then hold."""
    rate, seconds = (SMOKE_RATE, 1) if plan.smoke else (RATE, STEADY_SECONDS)
    with company.upstream(plan) as upstream, company.call_log(plan, upstream, kind, {}) as log:
        # They repeat only after 20 s, when their counts have long been written.
        load = _load(plan, log.gateway, upstream, _mixed_calls(rate * min(seconds, 20)))
        steady = run_round(replace(load, rate=rate, finish=log.wait_until_written), seconds)
        stored, dropped = log.stored(), log.dropped()
        served = int(log.gateway.metric("trunkline_calls_total"))
        if served < steady.answered or stored + dropped != served:
            counts = f"{served} served, {stored} stored and {dropped} dropped"
            raise BenchError(f"{steady.answered} calls were answered, but {counts}")
    return [
        least_row(f"{name}, for {seconds} s", steady.calls_a_second, "a second", plan.target(TARGET_RATE)),
        figure_row(f"{name}, dropped", [dropped], "lines", plan.target(0)),
        least_row(f"{name}, in the store", stored, "calls", plan.target(served)),
    ]


def _mixed_calls(count: int) -> list[tuple[int, str]]:
    """Any user with any tool, evenly, so that hardly two lines share a row."""
    random = Random(0)
    return [(random.randrange(company.USERS), random.choice(company.TOOLS)) for _ in range(count)]


def _load(plan: Plan, gateway: Server, upstream: Server, calls: list[tuple[int, str]]) -> Load:
    tokens = [sign_token(company.user_claims(number)) for number in range(company.USERS)]
    client, direct, requests = Client(gateway.port, "modern"), Client(upstream.port, "modern"), []
    for user, tool in calls:
        client.headers["Authorization"] = f"Bearer {tokens[user]}"
        requests.append(client.call_as_bytes(tool))
    return Load(gateway, requests, direct.call("small"), direct, plan.connections)
