"""The bytes that would reach a model, and its round trips, for the same tasks in each mode of discovery."""

import json
from collections.abc import Iterable
from dataclasses import astuple

import real_servers
import servers
from agent import MODES, Agent, Cost, Mode
from plan import BenchError, Plan
from report import Row, figure_row
from servers import Server
from tasks import SUM_REPORTS, Task, all_tasks

Costs = dict[str, dict[Mode, Cost]]


def tasks(name: str, plan: Plan) -> list[Row]:
    with (
        real_servers.upstreams() as (upstreams, folder),
        servers.trunkline(plan, {"upstreams": upstreams, "endpoints": MODES}) as gateway,
    ):
        servers.wait_until("the three servers' tools", lambda: _has_every_list(gateway))
        real_servers.wait_for_scrapes(upstreams["prometheus"])
        costs = {
            task.name: {mode: _play(task, gateway, mode) for mode in MODES} for task in all_tasks(folder)
        }
    return [*_task_rows(name, costs), *_mode_rows(name, costs), *_target_rows(name, costs)]


def _has_every_list(gateway: Server) -> bool:
    status = json.loads(gateway.get(gateway.second_port, "/status.json"))
    return all(upstream["tools"]["listed"] for upstream in status["upstreams"])


def _play(task: Task, gateway: Server, mode: Mode) -> Cost:
    agent = Agent(gateway.port, mode)
    if (answer := task.play(agent)) != task.answer:
        raise BenchError(f"{task.name}, under {mode}: got {answer}, not {task.answer}")
    return agent.cost


def _total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*map(astuple, costs), strict=True)))


def _task_rows(name: str, costs: Costs) -> list[Row]:
    headings = (f"{name}: bytes read (round trips)", *MODES)
    return [
        Row(headings, (task, *(f"{cost.read:,} ({cost.round_trips})" for cost in by_mode.values())))
        for task, by_mode in costs.items()
    ]


def _mode_rows(name: str, costs: Costs) -> list[Row]:
    rows = []
    for mode in MODES:
        total = _total(by_mode[mode] for by_mode in costs.values())
        columns = {
            "lists": total.listed,
            "definitions": total.definitions,
            "results": total.results,
            "all bytes read": total.read,
            "bytes written": total.written,
            "look-ups": total.look_ups,
            "calls": total.calls,
        }
        rows.append(Row((f"{name}: all tasks", *columns), (mode, *(f"{n:,}" for n in columns.values()))))
    return rows


def _target_rows(name: str, costs: Costs) -> list[Row]:
    """No figure depends on the build or the machine, so the targets hold in a short pass too."""

    def total(mode: Mode, without: str = "") -> Cost:
        return _total(by_mode[mode] for task, by_mode in costs.items() if task != without)

    shares = {
        "all bytes": total("compact").read / total("search").read,
        "without the 50 files": total("compact", SUM_REPORTS).read / total("search", SUM_REPORTS).read,
        "definitions alone": total("compact").definitions / total("search").definitions,
    }
    summed = costs[SUM_REPORTS]["scripts"]
    return [
        *(
            figure_row(f"{name}, compact against search, {part}", [share], "times", 0.2)
            for part, share in shares.items()
        ),
        figure_row(f"{name}, 50 calls in a script, after its look-ups", [summed.calls], "round trip", 1),
        figure_row(f"{name}, 50 calls in a script, result", [summed.results], "bytes", 1000),
    ]
