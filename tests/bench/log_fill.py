"""Fills the call log with a month of a company's use, by real calls."""

import json
import sys
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from itertools import accumulate
from random import Random

import company
from client import ARGUMENTS, PATIENCE_SECONDS, Json, compact, sign_token
from company import DAY, HOUR, CallLog
from plan import BenchError

# Small, since one user's calls to one tool share a row if they come together, as a month's would not.
BATCH_SIZE = 10
# Two bursts fit in the gateway's queue, and one fills it enough to wake the writer before its time.
BURST_SIZE = 7000

BUSIEST_USER = 0
BUSIEST_TOOL = company.TOOLS[0]
# Called once, by the busiest user, before all else. Nobody calls the tool after it.
RARE_TOOL = company.TOOLS[-2]
USUAL_TOOLS = company.TOOLS[:-2]

DENIED_SHARE, UNKNOWN_SHARE = 0.025, 0.005
POLICY = [{"allow": "*"}, {"deny": "*", "when_args": "args.query == 'forbidden'"}]


class Traffic:
    """The same calls in every run. A user's or a tool's share falls with its rank, by Zipf's law."""

    def __init__(self, users: int) -> None:
        self._random = Random(0)
        self._user_weights = list(accumulate(1 / (rank + 3) for rank in range(users)))
        self._tool_weights = list(accumulate(1 / (rank + 3) for rank in range(len(USUAL_TOOLS))))

    def batch(self, size: int) -> tuple[int, list[tuple[Json, str]]]:
        """A user, and their calls, each with the outcome that it should have."""
        user = self._ranks(self._user_weights, 1)[0]
        return user, [self._call(user, rank) for rank in self._ranks(self._tool_weights, size)]

    def _ranks(self, weights: list[float], count: int) -> list[int]:
        return self._random.choices(range(len(weights)), cum_weights=weights, k=count)

    def _call(self, user: int, rank: int) -> tuple[Json, str]:
        # Half of the calls follow the team's own ranking.
        if self._random.random() < 0.5:
            rank += user % company.TEAMS * len(USUAL_TOOLS) // company.TEAMS
        tool, chance = USUAL_TOOLS[rank % len(USUAL_TOOLS)], self._random.random()
        if chance < UNKNOWN_SHARE:
            return _call_of(f"{tool}_old"), "not_found"
        if chance < UNKNOWN_SHARE + DENIED_SHARE:
            return _call_of(tool, {"query": "forbidden"}), "denied"
        return _call_of(tool), "ok"


def fill(log: CallLog, count: int, users: int, days: int) -> None:
    """In one part for each day. Only the rollups are moved back: the lines keep their real times."""
    traffic, started = Traffic(users), time.monotonic()
    tokens = [sign_token(company.user_claims(number)) for number in range(users)]

    def connect() -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", log.gateway.port, timeout=PATIENCE_SECONDS))

    for day in range(days):
        part, since = count * (day + 1) // days - count * day // days, int(time.time())
        left = part
        if day == 0:
            with connect() as connection:
                _send(connection, tokens[BUSIEST_USER], [(_call_of(RARE_TOOL), "ok")])
            left -= 1
        while left > 0:
            burst, burst_started = min(left, BURST_SIZE), time.time()
            with connect() as connection:
                for sent in range(0, burst, BATCH_SIZE):
                    user, calls = traffic.batch(min(BATCH_SIZE, burst - sent))
                    _send(connection, tokens[user], calls)
            left -= burst
            log.require_none_dropped()
            if left > 0:
                # Once the store has a line of this burst, those of the one before have left the queue.
                log.wait_for_line_after(burst_started)
        log.wait_until_counted(part, since)
        _move_rollups_back(log, since, days - 1 - day)
        print(f"filled day {day + 1} of {days} after {time.monotonic() - started:.0f} s", file=sys.stderr)
    if (stored := log.stored()) != count:
        raise BenchError(f"{count:,} calls were made, and the store holds {stored:,}")


def _call_of(tool: str, arguments: Json = ARGUMENTS) -> Json:
    return {"tool_name": tool, "parameters": arguments}


def _send(connection: HTTPConnection, token: str, calls: list[tuple[Json, str]]) -> None:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        connection.request("POST", "/v1/batch", compact({"calls": [call for call, _ in calls]}), headers)
        response = connection.getresponse()
        body = response.read()
    except (OSError, HTTPException) as error:
        raise BenchError(f"a batch got no answer: {error!r}") from error
    results = json.loads(body)["results"] if response.status == 200 else []
    if ["ok" if each["success"] else each["code"] for each in results] != [outcome for _, outcome in calls]:
        raise BenchError(f"a batch got HTTP {response.status}, with other outcomes than expected: {body!r}")


def _move_rollups_back(log: CallLog, since: int, steps: int) -> None:
    """The hours' rows that were written since then go back this many hours, and the days' as many days."""
    for span in (HOUR, DAY) if steps else ():
        # A part may reach into a second bucket. The older goes first, so that its place is free.
        for bucket in range(since - since % span, int(time.time()) + 1, span):
            rows = f"span = {span} AND bucket = {bucket}"
            log.database.run(f"UPDATE call_usage SET bucket = {bucket - steps * span} WHERE {rows}")
