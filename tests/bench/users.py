"""Users who sign in through the gateway's own routes, at the provider in provider.mjs."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from secrets import token_urlsafe
from typing import TypeVar
from urllib.parse import parse_qs, urlencode, urlsplit

import servers
from browser import FORM_TYPE, Browser, Connections
from client import Json, base64url, claims_of, compact
from plan import BenchError, Skipped
from servers import Server

Result = TypeVar("Result")

# Nothing listens there, and nothing is sent there: the code is read from the redirect.
REDIRECT_URI = "http://127.0.0.1:1/callback"
# Enough to keep the gateway busy while one sign-in waits for the disk.
THREADS = 4
USERS_PER_BATCH = 50


@contextmanager
def provider() -> Iterator[Server]:
    if not shutil.which("node"):
        raise Skipped("Node is not installed")
    command = ["node", str(Path(__file__).with_name("provider.mjs"))]
    with servers.running(command, servers.printed_ports, {}) as server:
        yield server


def login_settings(provider: Server) -> Json:
    """The value of `auth.login`. Its tokens outlast any run."""
    return {"issuer": provider.origin, "client_id": "gateway", "client_secret": "bench", "token_ttl": "12h"}


def account_of(number: int) -> Json:
    """A user's claims at the provider."""
    subject = f"user{number:06}"
    return claims_of(subject) | {"email": f"{subject}@example.com"}


def for_each_user(count: int, provider: Server, visit: Callable[[Browser], Result]) -> list[Result]:
    """Runs `visit` once for each user, in a browser of their own that is signed in at the provider."""

    def visit_batch(first: int) -> list[Result]:
        results = []
        with closing(Connections()) as connections:
            for number in range(first, min(count, first + USERS_PER_BATCH)):
                browser = Browser(connections)
                browser.cookies(provider.port)["account"] = base64url(compact(account_of(number)))
                results.append(visit(browser))
        return results

    with ThreadPoolExecutor(THREADS) as pool:
        batches = pool.map(visit_batch, range(0, count, USERS_PER_BATCH))
        return [result for batch in batches for result in batch]


def get_access_token(browser: Browser, gateway: Server) -> str:
    """As an MCP client does: it registers, has the user allow it and sign in, and redeems the code."""
    oauth, verifier = f"{gateway.origin}/oauth", token_urlsafe(32)
    metadata = {"client_name": "bench", "redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "none"}
    registered = json.loads(browser.post(f"{oauth}/register", "application/json", compact(metadata)).text)
    client = {"client_id": registered["client_id"], "redirect_uri": REDIRECT_URI, "resource": gateway.url}

    challenge = base64url(hashlib.sha256(verifier.encode()).digest())
    request = client | {"response_type": "code", "code_challenge": challenge, "code_challenge_method": "S256"}
    consent = browser.open(f"{oauth}/authorize?{urlencode(request)}")
    answer = parse_qs(urlsplit(browser.submit(consent, "Allow", until=REDIRECT_URI).url).query)
    if "code" not in answer:
        raise BenchError(f"a sign-in ended with no code: {answer}")

    grant = client | {
        "grant_type": "authorization_code",
        "code": answer["code"][0],
        "code_verifier": verifier,
    }
    tokens = json.loads(browser.post(f"{oauth}/token", FORM_TYPE, urlencode(grant).encode()).text)
    return str(tokens["access_token"])


def make_personal_key(browser: Browser, gateway: Server) -> str:
    """Opening the console signs the user in to it."""
    page = browser.submit(browser.open(f"{gateway.origin}/console/keys"), "Create key", {"name": "bench"})
    key = re.search(r"\btlk_[\w-]+", page.text)
    if key is None:
        raise BenchError("the console showed no new key")
    return key[0]


def connect_account(browser: Browser, gateway: Server, upstream_name: str) -> None:
    """The browser must be signed in at the upstream's authorization server."""
    page = browser.submit(browser.open(f"{gateway.origin}/console/connections/{upstream_name}"), "Connect")
    if "You are connected" not in page.text:
        raise BenchError(f"connecting an account ended at {page.url}, which did not confirm it")
