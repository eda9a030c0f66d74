"""How long the console's pages take with a full call log."""

import html
import json
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urljoin

import company
import log_fill
from browser import Browser, Connections, Page
from client import PATIENCE_SECONDS, Json
from databases import DatabaseKind
from log_fill import BUSIEST_TOOL, BUSIEST_USER, RARE_TOOL
from plan import TARGET_LOG_CALLS, BenchError, Plan
from report import Row, figure_row, page_row
from servers import Server

MOST_MS = 300
# Each value of `by`, with a part of a name that its table must have.
GROUPINGS = {
    "team": ">team0",
    "team_tool": "__tool",
    "user": "@example.com",
    "upstream": ">up0<",
    "tool": "__tool",
    "unused": company.TOOLS[-1],
}
# With the least share of all calls that each must count, which allows for an hour or a day ending meanwhile.
PERIODS = {"1h": 0.01, "24h": 0.6, "7d": 0.15, "30d": 0.9, "90d": 1.0}

USER = company.user_claims(BUSIEST_USER)
Check = Callable[[Page], bool]


@dataclass(frozen=True)
class View:
    path: str
    shows_data: Check
    # For a path that differs from run to run.
    label: str = ""


def page_times(name: str, plan: Plan, kind: DatabaseKind) -> list[Row]:
    users, days, loads = (20, 2, 1) if plan.smoke else (company.USERS, 30, max(plan.rounds, 3))
    most = plan.target(MOST_MS) if plan.log_calls >= TARGET_LOG_CALLS else None
    settings = {"console": {}, "policy": log_fill.POLICY}
    with company.upstream(plan) as upstream, company.call_log(plan, upstream, kind, settings) as log:
        log_fill.fill(log, plan.log_calls, users, days)
        rows = [
            figure_row(f"{name}, in the log", [plan.log_calls], "calls", None),
            *(
                figure_row(f"{name}, `{it}`", [log.database.run(f"SELECT count(*) FROM {it}")], "rows", None)
                for it in ("calls", "call_usage")
            ),
            figure_row(f"{name}, the store on disk", [log.database.size_bytes() / 2**20], "MiB", None),
        ]
        middle_us = log.database.run("SELECT (min(last_at) + max(last_at)) / 2 FROM calls WHERE failed = 1")
        for viewer, claims in (("admin", None), ("user", USER)):
            with closing(Connections()) as connections:
                browser = Browser(connections)
                console = browser.open(_sign_in_link(plan, log.gateway, claims))
                rare_page, steps = _search_for_rare_call(browser, console, is_admin=claims is None)
                views = [
                    *_call_views(browser, console, rare_page, middle_us, is_admin=claims is None),
                    *(_own_usage_views() if claims else _usage_views(browser, console, plan.log_calls)),
                ]
                # In turns, so that a page does not find the store's cache just as it left it.
                turns = [[_load_ms(browser, console, view) for view in views] for _ in range(loads)]
            for view, times in zip(views, zip(*turns, strict=True), strict=True):
                rows.append(page_row(name, viewer, view.label or f"`{view.path}`", times, most))
            rows.append(figure_row(f"{name}, {viewer}, to find the rare call", [steps], "pages", None))
    return rows


def _sign_in_link(plan: Plan, gateway: Server, claims: Json | None) -> str:
    command = [str(plan.gateway), "console", "-c", "trunkline.json", "--json"]
    command += ["--claims", json.dumps(claims)] if claims else []
    run = subprocess.run(
        command, cwd=gateway.folder, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
    )
    if run.returncode != 0:
        raise BenchError(f"trunkline console failed: {run.stderr}")
    link = str(json.loads(run.stdout)["url"])
    if not link.startswith(f"{gateway.origin}/"):
        raise BenchError(f"trunkline console gave a link that does not lead to {gateway.origin}")
    return link


def _load_ms(browser: Browser, console: Page, view: View) -> float:
    start = time.perf_counter()
    page = browser.open(urljoin(console.url, view.path))
    taken = time.perf_counter() - start
    if not view.shows_data(page):
        words = " ".join(re.sub(r"<[^>]*>", " ", page.text.partition("<main")[2]).split())
        raise BenchError(f"{view.path} does not show the log's data: {words[:600]}")
    return taken * 1000


def _rare_path(is_admin: bool) -> str:
    """The index is the user's, and the only match is at its far end."""
    return f"/console/calls?tool={RARE_TOOL}" + (f"&user={USER['email']}" if is_admin else "")


def _search_for_rare_call(browser: Browser, console: Page, is_admin: bool) -> tuple[Page, int]:
    """The page that has it, and its number. A long search stops part of the way, and offers to go on."""
    page, steps = browser.open(urljoin(console.url, _rare_path(is_admin))), 1
    while not _lists(RARE_TOOL)(page):
        older = _older_link(page)
        if older is None:
            raise BenchError(f"a search did not find the call of {RARE_TOOL}")
        page, steps = browser.open(urljoin(page.url, older)), steps + 1
    return page, steps


def _call_views(
    browser: Browser, console: Page, rare_page: Page, middle_us: int, is_admin: bool
) -> Iterator[View]:
    # A user's overview has nothing from the log.
    yield View("/console", lambda page: _counted(page) > 0 if is_admin else "Sign out" in page.text)
    newest = browser.open(urljoin(console.url, "/console/calls"))
    if ("Your calls" in newest.text) == is_admin:
        raise BenchError("the console's link signed in the wrong kind of viewer")
    yield View("/console/calls", _lists(least=50))
    filters = {"tool": BUSIEST_TOOL, "upstream": "up0", "outcome": "denied"}
    for key, value in (({"user": USER["email"], "team": USER["team"]} if is_admin else {}) | filters).items():
        yield View(f"/console/calls?{key}={value}", _lists(value))
    yield View("/console/calls?tool=up1__*", _lists("up1__"))
    yield View("/console/calls?outcome=error", _lists('class="tag bad"'))
    yield View(
        _rare_path(is_admin),
        lambda page: _lists(RARE_TOOL)(page) or "Nothing found so far" in page.text,
        "`/console/calls`, a rare pair of user and tool",
    )

    first_id, last_id = _call_ids(rare_page)[0], _call_ids(newest)[0]
    yield View(
        f"/console/calls?before={middle_us}",
        lambda page: _lists()(page) and last_id not in page.text,
        "`/console/calls`, from the middle of the log",
    )
    for label, call in (("newest", last_id), ("oldest", first_id)):
        yield View(f"/console/calls/{call}", _has(call, "The caller"), f"the {label} call's page")


def _usage_views(browser: Browser, console: Page, calls: int) -> Iterator[View]:
    by_user = browser.open(urljoin(console.url, "/console/usage?since=90d&by=user"))
    busiest = re.search(r"/console/usage\?user=(\w+)", by_user.text)
    if busiest is None:
        raise BenchError("the usage page links to no user")
    focuses = {"team": USER["team"], "user": busiest[1], "upstream": "up0", "tool": BUSIEST_TOOL}
    for period, share in PERIODS.items():
        for by, name in GROUPINGS.items():
            yield View(f"/console/usage?since={period}&by={by}", _counts(calls * share, name))
        for key, value in focuses.items():
            path = f"/console/usage?since={period}&{key}={value}"
            yield View(path, _counts(1, ">team" if key == "tool" else "__tool"))


def _own_usage_views() -> Iterator[View]:
    """A user has only one table."""
    return (View(f"/console/usage?since={period}", _counts(1, "__tool")) for period in PERIODS)


def _has(*parts: str) -> Check:
    return lambda page: all(part in page.text for part in parts)


def _lists(part: str = "", least: int = 1) -> Check:
    """Every row of the table must have `part`."""
    return lambda page: len(_rows(page)) >= least and all(part in row for row in _rows(page))


def _counts(least_calls: float, name: str) -> Check:
    return lambda page: _counted(page) >= least_calls and any(name in row for row in _rows(page))


def _rows(page: Page) -> list[str]:
    """Those of the page's last table."""
    _, found, body = page.text.rpartition("<tbody>")
    return re.findall(r"<tr>(.*?)</tr>", body, re.DOTALL) if found else []


def _counted(page: Page) -> int:
    tile = re.search(r"<dt>Calls</dt><dd><strong>([\d,]+)<", page.text)
    return int(tile[1].replace(",", "")) if tile else 0


def _call_ids(page: Page) -> list[str]:
    ids = re.findall(r'<td><a href="/console/calls/([^"]+)"', page.text)
    if not ids:
        raise BenchError(f"{page.url} links to no call")
    return ids


def _older_link(page: Page) -> str | None:
    link = re.search(r'href="([^"]+)">Older<', page.text)
    return html.unescape(link[1]) if link else None
