"""How one run is to go, and what a case is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from report import Row

REPO = Path(__file__).resolve().parents[2]
# How many calls the log holds where the target speaks of its pages.
TARGET_LOG_CALLS = 5_000_000


class BenchError(Exception):
    """The run can't be trusted, so it has no numbers."""


class Skipped(Exception):
    """This machine lacks something that a case needs."""


@dataclass(frozen=True)
class Plan:
    gateway: Path
    upstream: Path
    mcp_proxy: Path | None
    rounds: int
    seconds: int
    fault_seconds: int
    soak_seconds: int
    log_calls: int
    smoke: bool
    times: int = 1

    @property
    def connections(self) -> int:
        """Few in a short pass, where a debug build on a busy machine must answer within the round."""
        return 4 if self.smoke else 32

    def sized(self, usual: int, smoke: int | None = None) -> int:
        """How many tools, rules or connections this run uses, where the target speaks of `usual`."""
        return (smoke if self.smoke and smoke else usual) * self.times

    def target(self, figure: float | None) -> float | None:
        """Targets hold for a full run at the usual size."""
        return None if self.smoke or self.times != 1 else figure


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable[[str, Plan], Sequence["Row"]]
    in_smoke: bool = True
    in_full_run: bool = True
    has_size: bool = True
    only_if_named: bool = False


def shared(name: str) -> Path:
    """A file of the data folder beside the repository."""
    path = REPO.parent / "shared" / name
    if not path.exists():
        raise Skipped(f"../shared/{name} is missing")
    return path
