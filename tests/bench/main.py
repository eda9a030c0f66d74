"""Measures what trunkline costs, beside nginx as a plain proxy to the same upstream.

Prints Markdown. A missed target is reported in the table. A case that gets a wrong answer has no figures,
and makes the exit status 1.
"""

import argparse
import os
import platform
import re
import signal
import sys
from dataclasses import replace
from pathlib import Path

import chart
from cases import CASES
from plan import TARGET_LOG_CALLS, BenchError, Case, Plan, Skipped
from report import Row, markdown, skipped_row

# The fewest calls with which every page of the console has something to show.
LEAST_LOG_CALLS = 2000


def parse_arguments() -> argparse.Namespace:
    names = [case.name for case in CASES]
    peers = [case.name for case in CASES if case.only_if_named]
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    add = parser.add_argument

    def add_repeated(option: str, choices: list[str], meaning: str) -> None:
        text = f"{meaning}; may be repeated. One of: {', '.join(choices)}"
        add(option, action="append", default=[], choices=choices, metavar="NAME", help=text)

    add_repeated("--case", names, "run only this case")
    add_repeated("--peer", peers, "also measure this gateway")
    add("--mcp-proxy", type=Path, metavar="FILE", help="the mcp-proxy crate's binary, if it is not on PATH")
    add("--ten-times", action="store_true", help="also run each case at ten times its size")
    add("--rounds", type=int, default=5, help="rounds a case (default: 5)")
    add("--seconds", type=int, default=2, help="length of a round (default: 2)")
    add("--fault-seconds", type=int, default=30, help="length of each load of the fault suite (default: 30)")
    add("--soak-minutes", type=float, default=30, help="length of the soak case (default: 30)")
    add(
        "--log-calls",
        type=int,
        metavar="COUNT",
        help="calls in the log for console-pages-* (default: 5000000)",
    )
    add(
        "--write", type=Path, metavar="STEM", help="also write the tables to STEM.md, and a chart to STEM.svg"
    )
    add("--smoke", action="store_true", help="only check that it works, with a debug build")
    add("--gateway", type=Path, required=True, help=argparse.SUPPRESS)
    add("--upstream", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.seconds, arguments.fault_seconds) < 1:
        parser.error("--rounds, --seconds and --fault-seconds must be at least 1")
    if arguments.soak_minutes <= 0:
        parser.error("--soak-minutes must be more than 0")
    if arguments.log_calls is None:
        arguments.log_calls = LEAST_LOG_CALLS if arguments.smoke else TARGET_LOG_CALLS
    if arguments.log_calls < LEAST_LOG_CALLS:
        parser.error(f"--log-calls must be at least {LEAST_LOG_CALLS}")
    if arguments.mcp_proxy:
        arguments.peer.append("mcp-proxy")
    return arguments


def is_chosen(case: Case, arguments: argparse.Namespace) -> bool:
    if case.name in arguments.case + arguments.peer:
        return True
    by_default = case.in_smoke if arguments.smoke else case.in_full_run
    return not arguments.case and not case.only_if_named and by_default


def method(plan: Plan) -> str:
    if plan.smoke:
        return "These numbers, from a short pass, mean nothing."
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    machine = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    rounds = f"{plan.rounds} interleaved rounds of {plan.seconds} s"
    return f"Medians of {rounds}, a JWT on every call unless a row says otherwise, on {machine}."


def main() -> int:
    arguments = parse_arguments()
    plan = Plan(
        gateway=arguments.gateway.resolve(),
        upstream=arguments.upstream.resolve(),
        mcp_proxy=arguments.mcp_proxy and arguments.mcp_proxy.resolve(),
        rounds=1 if arguments.smoke else arguments.rounds,
        seconds=1 if arguments.smoke else arguments.seconds,
        fault_seconds=arguments.fault_seconds,
        soak_seconds=1 if arguments.smoke else round(arguments.soak_minutes * 60),
        log_calls=arguments.log_calls,
        smoke=arguments.smoke,
    )
    # Unwind as on Ctrl-C, so that the servers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    rows: list[Row] = []
    has_failed = False
    for case in (case for case in CASES if is_chosen(case, arguments)):
        for times in (1, 10) if arguments.ten_times and case.has_size else (1,):
            name = case.name if times == 1 else f"{case.name} x{times}"
            print(f"measuring {name}", file=sys.stderr)
            try:
                rows += case.measure(name, replace(plan, times=times))
            except Skipped as reason:
                rows.append(skipped_row(name, str(reason)))
            except BenchError as error:
                print(f"{name}: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
                rows.append(skipped_row(name, "**it failed**"))
                has_failed = True

    text = f"{markdown(rows)}\n\n{method(plan)}\n"
    print(text, end="")
    if arguments.write:
        Path(f"{arguments.write}.md").write_text(text)
        Path(f"{arguments.write}.svg").write_text(chart.svg([row.bar for row in rows if row.bar]))
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
