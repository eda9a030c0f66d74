"""What the real servers hold for the agent's tasks. It is the same on every run."""

import json
from dataclasses import dataclass

OWNER = "acme"
REPOSITORIES = ("api", "billing", "web", "worker")
LABELS = ("bug", "docs", "feature")
ISSUES_A_REPOSITORY = 10

JOBS = ("api", "billing", "web", "worker")
JOBS_DOWN = ("billing", "worker")

REPORTS = 50
REPORT_BYTES = 20_000


@dataclass(frozen=True)
class Issue:
    title: str
    body: str
    label: str
    is_open: bool


def issues(repository: str) -> list[Issue]:
    """In the order of their numbers, which start at 1."""
    return [
        Issue(
            title=f"Request {number} to {repository} times out",
            body="Seen since the last release. To reproduce it, send it twice, and wait for a minute.",
            label=LABELS[(number * number + number // 4 + len(repository)) % len(LABELS)],
            is_open=number % 5 != 0,
        )
        for number in range(1, ISSUES_A_REPOSITORY + 1)
    ]


def orders(report: int) -> list[dict[str, int]]:
    return [{"id": report * 1000 + row, "cents": (report * 7919 + row * 613) % 9000} for row in range(650)]


def files() -> dict[str, str]:
    """Each report is padded to the same size."""
    return {
        f"reports/day-{report:02}.json": json.dumps({"orders": orders(report)}).ljust(REPORT_BYTES)
        for report in range(1, REPORTS + 1)
    }
