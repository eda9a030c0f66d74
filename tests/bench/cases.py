"""Everything that is measured, in the order of the report."""

from functools import partial

import agent_cost
import calls
import company_cost
import credentials
import discovery
import footprint
import growth
import guard_cost
import log_cost
import log_pages
import samples
import script_cost
from calls import Calls
from client import Era
from databases import KINDS
from faults import fault_suite
from neighbours import beside_hogs
from peers import Peer, fastmcp, mcp_proxy
from plan import Case
from probes import lossless
from soak import soak

ERAS: tuple[Era, ...] = ("modern", "legacy")
# In a name, the client's era comes first.
PAIRINGS = {f"{client}-to-{upstream}": (client, upstream) for client in ERAS for upstream in ERAS}

CASES = [
    *(Case(name, Calls(1.5, *eras)) for name, eras in PAIRINGS.items()),
    *(
        Case(f"{name}-default-workers", Calls(1.8, *eras, workers=None), in_smoke=name == "modern-to-modern")
        for name, eras in PAIRINGS.items()
    ),
    # Two common forms of a condition on arguments.
    Case("rules-limit-audit", partial(calls.guarded, rules=samples.rules)),
    Case(
        "cel-rules-limit-audit",
        partial(calls.guarded, rules=partial(samples.rules, condition=samples.CEL_CONDITION)),
        in_smoke=False,
    ),
    Case(
        "worst-rules-limit-audit",
        partial(calls.guarded, rules=samples.rules_on_arguments, has_target=False),
        in_smoke=False,
    ),
    Case("company", company_cost.calls, in_smoke=False, has_size=False),
    Case("cache-hit", Calls(0.8, via="cache")),
    Case("1mib-result", Calls(1.2, tool="large"), has_size=False),
    Case("10mib-result", calls.ten_mib_result, in_smoke=False, has_size=False),
    Case("shared-stdio", Calls(None, via="stdio")),
    Case("openapi-tool", Calls(None, via="openapi")),
    Case("sse-reply", Calls(None, tool="streamed")),
    Case("tls-upstream", Calls(None, via="tls")),
    Case("one-connection", calls.round_trip, has_size=False),
    Case("10k-tools-and-callers", calls.crowded),
    Case("10k-signed-in-users", credentials.issued, has_size=False),
    Case("10k-connected-users", credentials.stored, has_size=False),
    *(
        Case(
            f"call-log-{mix}-{kind}",
            partial(log_cost.cpu, kind=kind, is_mixed=mix == "mixed"),
            in_smoke=(mix, kind) == ("mixed", "sqlite"),
            in_full_run=False,
            has_size=False,
        )
        for kind in KINDS
        for mix in ("alike", "mixed")
    ),
    *(
        Case(f"{name}-{kind}", partial(measure, kind=kind), in_full_run=False, has_size=False)
        for name, measure in (("call-log-rate", log_cost.keeps_up), ("console-pages", log_pages.page_times))
        for kind in KINDS
    ),
    Case("guard-scan", guard_cost.scan_speed, has_size=False),
    Case("guard-small-call", guard_cost.small_call, in_smoke=False, has_size=False),
    Case("guard-memory", guard_cost.memory, has_size=False),
    Case("guard-hostile", guard_cost.hostile_input, in_smoke=False, has_size=False),
    Case("list-1k-tools", discovery.list_cost),
    Case("search-10k-tools", discovery.search_cost),
    Case("agent-tasks", agent_cost.tasks, has_size=False),
    Case("empty-script", script_cost.empty_script, has_size=False),
    Case("start-up", footprint.start_up),
    Case("10k-idle-streams", footprint.idle_streams),
    Case("large-openapi", footprint.large_openapi),
    *(
        Case(f"ten-times-{name}", measure, in_smoke=name == "tools", has_size=False)
        for name, measure in (
            ("tools", growth.tools_listed),
            ("result", growth.result_size),
            ("rules", growth.rules),
            ("users", growth.signed_in_users),
            ("openapi", growth.openapi_files),
        )
    ),
    Case("beside-a-hog", beside_hogs),
    Case("lossless", lossless, has_size=False),
    Case("fastmcp", Peer(fastmcp), has_size=False, only_if_named=True),
    Case("mcp-proxy", Peer(mcp_proxy, 0.25, path="/", prefix="bench__"), has_size=False, only_if_named=True),
    Case("search-by-words", discovery.hits_by_words, has_size=False),
    Case("search-with-meaning", discovery.hits_with_meaning, in_smoke=False, has_size=False),
    Case("fault-suite", fault_suite, in_smoke=False, has_size=False),
    Case("soak", soak, in_smoke=False, in_full_run=False, has_size=False),
]
