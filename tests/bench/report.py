"""The results, as Markdown tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from load import Round

Measure = Literal["cpu_us", "calls_a_second", "resident_mib", "median_us", "p99_us"]

FIGURE_HEADINGS = ("case", "trunkline", "target")


@dataclass(frozen=True)
class Bar:
    """CPU time a call, in multiples of nginx's."""

    name: str
    ratio: float
    most: float | None


@dataclass(frozen=True)
class Row:
    """Rows with the same headings make one table."""

    headings: tuple[str, ...]
    cells: tuple[str, ...]
    bar: Bar | None = None


def call_row(name: str, rounds: Sequence[Round], nginx: Sequence[Round], most: float | None) -> Row:
    def both(measure: Measure, digits: int) -> str:
        return f"{_median(rounds, measure):,.{digits}f} ({_median(nginx, measure):,.{digits}f})"

    ratio = _ratio(rounds, nginx, "cpu_us")
    columns = {
        "case": name,
        "CPU µs a call (nginx)": both("cpu_us", 1),
        "calls a second (nginx)": both("calls_a_second", 0),
        "resident MiB (nginx)": both("resident_mib", 1),
        "CPU against nginx": f"{ratio:.2f} times",
        "target": _at_most(ratio, most, "times"),
    }
    return Row(tuple(columns), tuple(columns.values()), Bar(name, ratio, most))


def ratio_row(
    name: str,
    rounds: Sequence[Round],
    other: Sequence[Round],
    label: str,
    measure: Measure,
    most: float | None,
) -> Row:
    ratio = _ratio(rounds, other, measure)
    times = f"{_median(rounds, measure):,.1f} µs; {label}: {_median(other, measure):,.1f} µs"
    return Row(FIGURE_HEADINGS, (name, f"{ratio:.3g} times ({times})", _at_most(ratio, most, "times")))


def figure_row(name: str, samples: Sequence[float], unit: str, most: float | None) -> Row:
    value = median(samples)
    shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return Row(FIGURE_HEADINGS, (name, f"{shown} {unit}", _at_most(value, most, unit)))


def least_row(name: str, value: float, unit: str, least: float | None) -> Row:
    target = "none" if least is None else f"at least {least:,.0f} {unit}: {_verdict(value >= least)}"
    return Row(FIGURE_HEADINGS, (name, f"{value:,.0f} {unit}", target))


def growth_row(name: str, turns: Sequence[Sequence[float]], unit: str, most: float | None) -> Row:
    """Each turn has the cost at the usual size, and at ten times that."""
    ratio = median(large / usual for usual, large in turns)
    costs = (
        f"{median(each):,.{1 if median(each) >= 10 else 3}f} {unit}" for each in zip(*turns, strict=True)
    )
    cells = (name, *costs, f"{ratio:.3g} times", _at_most(ratio, most, "times"))
    return Row(("case", "usual size", "ten times the size", "growth", "target"), cells)


def hostile_row(name: str, text: str, megabytes_a_second: float, growth: float, most: float | None) -> Row:
    cells = (text, f"{megabytes_a_second:,.1f}", f"{growth:.3g} times", _at_most(growth, most, "times"))
    return Row((name, "MB/s", "time for 8 times the text", "target"), cells)


def page_row(name: str, viewer: str, page: str, times_ms: Sequence[float], most: float | None) -> Row:
    """The target is for the slowest load."""
    middle, slowest = f"{median(times_ms):,.1f} ms", f"{max(times_ms):,.1f} ms"
    cells = (page, viewer, middle, slowest, _at_most(max(times_ms), most, "ms"))
    return Row((name, "viewer", "median", "slowest", "target"), cells)


def neighbour_row(name: str, waits_ms: Sequence[float], most: float | None) -> Row:
    headings = ("case", "small calls, none failed", "most worker CPU during one", "target")
    return Row(
        headings, (name, f"{len(waits_ms):,}", f"{max(waits_ms):.1f} ms", _at_most(max(waits_ms), most, "ms"))
    )


def hit_row(
    name: str, first: float, in_five: float, least_first: float | None = None, least_five: float | None = None
) -> Row:
    def cell(rate: float, least: float | None) -> str:
        return f"{rate:.1f}" + ("" if least is None else f" (target {least:g}: {_verdict(rate >= least)})")

    return Row(("search", "hit@1", "hit@5"), (name, cell(first, least_first), cell(in_five, least_five)))


def probe_row(name: str, lost_in: dict[str, list[str]]) -> Row:
    cells = (f"lost in {', '.join(places)}" if places else "kept" for places in lost_in.values())
    return Row(("proxy", *lost_in), (name, *cells))


def skipped_row(name: str, reason: str) -> Row:
    return Row(("not measured", "because"), (name, reason))


def markdown(rows: Sequence[Row]) -> str:
    tables: dict[tuple[str, ...], list[Sequence[str]]] = {}
    for row in rows:
        tables.setdefault(row.headings, [row.headings, ["---"] * len(row.headings)]).append(row.cells)
    return "\n\n".join("\n".join(f"| {' | '.join(line)} |" for line in table) for table in tables.values())


def _median(rounds: Sequence[Round], measure: Measure) -> float:
    return float(median(getattr(each, measure) for each in rounds))


def _ratio(rounds: Sequence[Round], other: Sequence[Round], measure: Measure) -> float:
    """Pair by pair, so that a slow spell of the machine weighs on both sides."""
    return float(
        median(getattr(a, measure) / getattr(b, measure) for a, b in zip(rounds, other, strict=True))
    )


def _at_most(value: float, most: float | None, unit: str) -> str:
    return "none" if most is None else f"{most:g} {unit}: {_verdict(value <= most)}"


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
