"""What a call costs with credentials from the store, against one with credentials that need no store."""

import sys
import time
from collections.abc import Sequence
from statistics import median
from uuid import uuid4

import servers
import users
from browser import Browser
from client import Client, sign_token
from load import Load, Round, interleave
from plan import BenchError, Plan
from report import Row, figure_row, ratio_row
from servers import Server, one_upstream


def issued(name: str, plan: Plan) -> list[Row]:
    """10,000 users, each with an access token and a personal key, against as many JWTs with their claims."""
    count = plan.sized(10_000, smoke=20)
    with servers.upstream(plan) as upstream, users.provider() as provider:
        settings = one_upstream({"url": upstream.url})
        auth = {
            "login": users.login_settings(provider),
            "issued_keys": {"personal": "'eng' in caller.groups"},
        }
        with (
            servers.trunkline(plan, settings | {"auth": auth}) as gateway,
            # A process of its own, with no store, so that none of the store's work is charged to a JWT.
            servers.trunkline(plan, settings) as jwt_gateway,
        ):
            tokens, keys = _sign_in(count, provider, gateway)
            jwts = [sign_token(users.account_of(number)) for number in range(count)]
            direct = Client(upstream.port, "modern")
            token_rounds, jwt_rounds, key_rounds = interleave(
                plan,
                warm_load(plan, gateway, tokens, direct),
                # In the middle, so that each of its rounds is next to both that it is compared with.
                warm_load(plan, jwt_gateway, jwts, direct),
                warm_load(plan, gateway, keys, direct),
            )
    require_every_user(plan, count, token_rounds, jwt_rounds, key_rounds)
    most = plan.target(1.05)
    return [
        ratio_row(f"{name}, CPU a call with a token", token_rounds, jwt_rounds, "with a JWT", "cpu_us", most),
        ratio_row(f"{name}, CPU a call with a key", key_rounds, jwt_rounds, "with a JWT", "cpu_us", most),
        figure_row(f"{name}, memory", [each.resident_mib for each in key_rounds], "MiB", None),
        figure_row(
            f"{name}, memory with JWTs instead", [each.resident_mib for each in jwt_rounds], "MiB", None
        ),
    ]


def stored(name: str, plan: Plan) -> list[Row]:
    """10,000 signed-in users, each with a token of their own for the upstream, against one fixed header."""
    count = plan.sized(10_000, smoke=20)
    with servers.upstream(plan) as upstream, users.provider() as provider:
        common = {"auth": {"login": users.login_settings(provider)}}
        own_token = {"url": upstream.url, "credentials": {"authorization_code": {"issuer": provider.origin}}}
        # As long as the provider's tokens.
        fixed_header = {"url": upstream.url, "headers": {"Authorization": f"Bearer {uuid4()}"}}
        with (
            servers.trunkline(plan, common | one_upstream(own_token)) as gateway,
            servers.trunkline(plan, common | one_upstream(fixed_header)) as fixed_gateway,
        ):
            tokens, fixed_tokens = _sign_in_and_connect(count, provider, gateway, fixed_gateway)
            direct = Client(upstream.port, "modern")
            rounds, fixed_rounds = interleave(
                plan,
                warm_load(plan, gateway, tokens, direct),
                warm_load(plan, fixed_gateway, fixed_tokens, direct),
            )
    require_every_user(plan, count, rounds, fixed_rounds)
    fixed = "with a fixed header"
    return [
        ratio_row(f"{name}, CPU a call", rounds, fixed_rounds, fixed, "cpu_us", plan.target(1.1)),
        figure_row(f"{name}, memory", [each.resident_mib for each in rounds], "MiB", None),
        figure_row(f"{name}, memory {fixed}", [each.resident_mib for each in fixed_rounds], "MiB", None),
    ]


def warm_load(plan: Plan, gateway: Server, credentials: Sequence[str], upstream: Client) -> Load:
    """A small call with each credential in turn. Each is used once here, so that the gateway has seen it."""
    if len(set(credentials)) != len(credentials):
        raise BenchError("two users have the same credential")
    client, requests = Client(gateway.port, "modern"), []
    for credential in credentials:
        client.headers["Authorization"] = f"Bearer {credential}"
        client.call("small")
        requests.append(client.call_as_bytes("small"))
    gateway.wait_until_idle()
    return Load(gateway, requests, upstream.call("small"), upstream, plan.connections)


def _sign_in(count: int, provider: Server, gateway: Server) -> tuple[list[str], list[str]]:
    """The users' access tokens, and their keys."""

    def visit(browser: Browser) -> tuple[str, str]:
        return users.get_access_token(browser, gateway), users.make_personal_key(browser, gateway)

    start = time.monotonic()
    pairs = users.for_each_user(count, provider, visit)
    print(f"{count:,} users signed in and made a key in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return [token for token, _ in pairs], [key for _, key in pairs]


def _sign_in_and_connect(
    count: int, provider: Server, gateway: Server, fixed_gateway: Server
) -> tuple[list[str], list[str]]:
    """The users' access tokens at each gateway. They connect an account at the first."""

    def visit(browser: Browser) -> tuple[str, str]:
        token = users.get_access_token(browser, gateway)
        users.connect_account(browser, gateway, "bench")
        return token, users.get_access_token(browser, fixed_gateway)

    start = time.monotonic()
    pairs = users.for_each_user(count, provider, visit)
    print(f"{count:,} users signed in and connected in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return [token for token, _ in pairs], [token for _, token in pairs]


def require_every_user(plan: Plan, count: int, *rounds_of_loads: Sequence[Round]) -> None:
    """Each round starts again with the first user, so a short one would leave some out."""
    answered = min(median(each.answered for each in rounds) for rounds in rounds_of_loads)
    if answered < count and not plan.smoke:
        raise BenchError(f"a round reached only {answered:.0f} of {count} users; raise --seconds")
