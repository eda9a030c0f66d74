"""What a guard for secrets and hidden text costs, against the same gateway without it."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import guard_texts
import servers
from calls import Calls
from client import Client, Json, compact
from guard_texts import SECRET_MARKER, Hostile
from load import Load, interleave
from plan import BenchError, Plan
from report import Row, figure_row, hostile_row, least_row, ratio_row
from servers import Server, one_upstream

GUARDS = {"guards": [{"detect": ["secrets", "hidden_text"]}]}
HOSTILE_GROWTH = 8


@dataclass(frozen=True)
class Replay:
    """A call for a prepared result, and the reply that has been found right."""

    gateway: Server
    client: Client
    params: Json
    reply: bytes

    def repeat(self) -> None:
        if self.client.reply_as_bytes("tools/call", self.params) != self.reply:
            raise BenchError("the same call got another answer")


@dataclass(frozen=True)
class Sample:
    """One result, through both gateways."""

    size: int
    guarded: Replay
    bare: Replay

    def added_seconds(self, seconds: float) -> float:
        """The CPU time that the guard adds to a call. The gateways take turns, call by call."""
        guarded, bare = self.guarded.gateway, self.bare.gateway
        before, deadline, count = guarded.cpu_seconds() - bare.cpu_seconds(), time.monotonic() + seconds, 0
        while time.monotonic() < deadline:
            self.guarded.repeat()
            self.bare.repeat()
            count += 1
        return (guarded.cpu_seconds() - bare.cpu_seconds() - before) / count


@dataclass(frozen=True)
class Pair:
    """A gateway with the guard and one without, in front of a server that replays the files in `folder`."""

    guarded: Server
    bare: Server
    folder: Path

    def store(self, result: Json) -> tuple[Json, int]:
        """The parameters of a call that gives this result, and the result's size."""
        name = f"result{len(list(self.folder.iterdir()))}"
        text = json.dumps(result | {"resultType": "complete"}, separators=(",", ":"), ensure_ascii=False)
        size = (self.folder / name).write_bytes(text.encode())
        return {"name": "replay", "arguments": {"query": name}}, size

    def sample(self, sent: Json, left: Json) -> Sample:
        """`left` is what the guard must leave of the result `sent`."""
        params, size = self.store(sent)
        return Sample(size, _checked(self.guarded, params, left), _checked(self.bare, params, sent))

    def hostile_sample(self, hostile: Hostile, size: int) -> Sample:
        """The secret at its end shows that the guard has not given up on the way."""
        sent, left = hostile.sent_and_left(size)
        try:
            return self.sample(
                _text(f"{sent}\n, {guard_texts.made_up_secret()}"), _text(f"{left}\n, {SECRET_MARKER}")
            )
        except BenchError as error:
            raise BenchError(f"{hostile.name}: {error}") from error


def scan_speed(name: str, plan: Plan) -> list[Row]:
    """Results of 1 MiB in which the guard finds nothing."""
    size = plan.sized(2**20, smoke=2**17)
    records = guard_texts.api_records(size)
    # Indentation and escapes make it half as large again.
    fewer_records = records[: len(records) * 2 // 3]
    rows = []
    with _pair(plan) as pair:
        prose = _prose(pair, size)
        # Each gives a result that ends with the text that it is given.
        results: dict[str, Callable[[str], Json]] = {
            "prose with code": lambda last: _text(f"{prose} {last}"),
            "JSON in a text block": lambda last: _text(json.dumps([*fewer_records, last], indent=2)),
            "structured JSON": lambda last: _text("") | {"structuredContent": {"items": [*records, last]}},
        }
        for label, result in results.items():
            pair.sample(result(guard_texts.made_up_secret()), result(SECRET_MARKER))
            sample = pair.sample(result(""), result(""))
            times = [sample.added_seconds(0.2 if plan.smoke else plan.seconds) for _ in range(plan.rounds)]
            speed = sample.size / _measurable(plan, label, times) / 1e6
            rows.append(least_row(f"{name}, {label}", speed, "MB/s", plan.target(300)))
    return rows


def small_call(name: str, plan: Plan) -> list[Row]:
    with (
        Calls(None).loads(plan, plan.connections) as (bare, _, upstream),
        servers.trunkline(plan, one_upstream({"url": upstream.url}) | GUARDS) as gateway,
    ):
        client = Client(gateway.port, "modern")
        require_guard(gateway, client)
        requests = [client.call_as_bytes("small")]
        ours = Load(gateway, requests, bare.expected_text, bare.counter, plan.connections)
        rounds, baseline = interleave(plan, ours, bare)
    return [ratio_row(f"{name}, CPU", rounds, baseline, "with no guard", "cpu_us", plan.target(1.25))]


def require_guard(gateway: Server, client: Client) -> None:
    """Calls `small` with a secret in its arguments, which the gateway must count as a finding."""
    client.request("tools/call", {"name": "small", "arguments": {"query": guard_texts.made_up_secret()}})
    if gateway.metric("trunkline_guard_findings_total") != 1:
        raise BenchError("the guard did not find the one secret that it was sent")


def memory(name: str, plan: Plan) -> list[Row]:
    """Once every rule has been compiled, and has run both on the worker and off it."""
    added = []
    for _ in range(plan.rounds):
        with _pair(plan) as pair:
            for size in (2**13, 2**17):
                pair.hostile_sample(guard_texts.near_misses(), size)
            pair.guarded.wait_until_idle()
            added.append(pair.guarded.resident_mib() - pair.bare.resident_mib())
    return [figure_row(f"{name}, added with every rule compiled", added, "MiB", plan.target(10))]


def hostile_input(name: str, plan: Plan) -> list[Row]:
    """Each text at 128 KiB and at 1 MiB. Only the time that the guard adds is compared."""
    size, seconds = (2**13, 0.02) if plan.smoke else (2**17, plan.seconds / 4)
    rows, speeds = [], {}
    with _pair(plan) as pair:
        for text in guard_texts.hostile():
            small, large = (pair.hostile_sample(text, each) for each in (size, size * HOSTILE_GROWTH))
            turns = [(small.added_seconds(seconds), large.added_seconds(seconds)) for _ in range(plan.rounds)]
            short, long = (_measurable(plan, text.name, list(times)) for times in zip(*turns, strict=True))
            speeds[text.name] = large.size / long / 1e6
            rows.append(hostile_row(name, text.name, speeds[text.name], long / short, plan.target(12)))
    slowest = min(speeds, key=speeds.__getitem__)
    return [*rows, figure_row(f"{name}, the slowest: {slowest}", [speeds[slowest]], "MB/s", None)]


@contextmanager
def _pair(plan: Plan) -> Iterator[Pair]:
    with TemporaryDirectory() as folder, servers.mock(Path(folder)) as upstream:
        settings = one_upstream({"url": upstream.url})
        with servers.trunkline(plan, settings | GUARDS) as guarded, servers.trunkline(plan, settings) as bare:
            yield Pair(guarded, bare, Path(folder))


def _text(*texts: str) -> Json:
    return {"content": [{"type": "text", "text": text} for text in texts]}


def _checked(gateway: Server, params: Json, expected: Json) -> Replay:
    client = Client(gateway.port, "modern")
    reply = client.reply_as_bytes("tools/call", params)
    result = json.loads(reply).get("result", {})
    if result.get("isError") or any(result.get(key) != value for key, value in expected.items()):
        raise BenchError(f"a result is not as expected: {reply[:300]!r} ... {reply[-300:]!r}")
    return Replay(gateway, client, params, reply)


def _prose(pair: Pair, size: int) -> str:
    """The manual, over and over, without the few paragraphs whose examples are findings."""
    paragraphs = guard_texts.manual_paragraphs()
    params, _ = pair.store(_text(*paragraphs))
    blocks = Client(pair.guarded.port, "modern").request("tools/call", params)["content"]
    clean = [each for each, block in zip(paragraphs, blocks, strict=True) if block["text"] == each]
    if len(clean) < 0.99 * len(paragraphs):
        raise BenchError(f"the guard changed {len(paragraphs) - len(clean)} of the manual's paragraphs")
    chosen, source = [], cycle(clean)
    while size > 0:
        chosen.append(next(source))
        size -= len(compact(chosen[-1]))
    return "\n\n".join(chosen)


def _measurable(plan: Plan, label: str, added_seconds: list[float]) -> float:
    """The median. It is a difference of two times, so noise can take it below zero."""
    middle = median(added_seconds)
    if middle <= 0 and not plan.smoke:
        raise BenchError(f"{label}: the guard's time is lost in the noise; raise --seconds")
    return middle
