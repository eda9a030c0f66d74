"""The soak's callers. Each call has an id of its own, and what its caller was told is recorded."""

import json
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from threading import Event

from client import Client, NoAnswer, compact
from plan import BenchError
from servers import is_listening

CALLERS = 8
PAUSE_SECONDS = 0.1
UNREAD_RESULT_BYTES = 8 << 20
# The outcome of a call whose connection a stopping replica closed.
NO_ANSWER = "no answer"


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    tool: str
    user: int
    # `ok`, the gateway's error code, `NO_ANSWER`, or the text of any other reply.
    outcome: str
    # The end of the token that the upstream got.
    credential: str = ""


@contextmanager
def steady(ports: Sequence[int], tokens: Sequence[str], records: list[Record]) -> Iterator[None]:
    """About 60 calls a second until the block ends: reads and writes, by any user at either replica."""
    stop = Event()

    def keep_calling(caller: int) -> None:
        random, count = Random(caller), 0
        while not stop.wait(PAUSE_SECONDS):
            count += 1
            tool, user = random.choice(["read", "write"]), random.randrange(len(tokens))
            order = random.sample(ports, len(ports))
            records.append(_call(order, tokens, user, tool, f"{tool}-{caller}-{count}"))

    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(keep_calling, number) for number in range(CALLERS)]
        try:
            yield
        finally:
            stop.set()
        for each in callers:
            each.result()


@contextmanager
def stalled_clients(port: int, token: str, results: Path) -> Iterator[None]:
    """Clients that read nothing and then vanish: with open streams, large results, or half a request."""
    content = [{"type": "text", "text": "word " * (UNREAD_RESULT_BYTES // 5)}]
    (results / "unread").write_bytes(compact({"content": content, "resultType": "complete"}))
    client = Client(port, "modern")
    client.headers["Authorization"] = f"Bearer {token}"
    listen = client.request_as_bytes("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    call = client.request_as_bytes("tools/call", {"name": "replay", "arguments": {"query": "unread"}})
    with ExitStack() as stack:
        for request in [listen] * 100 + [call] * 4 + [call[:100]] * 50 + [call[:-1]] * 50:
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request)
        yield


def read_as_each(port: int, tokens: Sequence[str], label: str) -> list[Record]:
    """All must succeed."""
    records = [_call([port], tokens, user, "read", f"{label}-{user}") for user in range(len(tokens))]
    if failed := [each for each in records if each.outcome != "ok"]:
        raise BenchError(f"{label} the faults, {len(failed)} users could not call: {failed[0]}")
    return records


def _call(ports: Sequence[int], tokens: Sequence[str], user: int, tool: str, call_id: str) -> Record:
    """As a load balancer does, it goes on to the next replica only if nothing was sent."""
    params = {"name": tool, "arguments": {"query": call_id}}
    for port in ports:
        with closing(Client(port, "modern")) as client:
            client.headers["Authorization"] = f"Bearer {tokens[user]}"
            try:
                return Record(
                    call_id, tool, user, *_outcome(client.reply_as_bytes("tools/call", params), call_id)
                )
            except NoAnswer as error:
                if isinstance(error.__cause__, ConnectionRefusedError):
                    continue
                # Only a replica that is stopping may close a connection, and it takes no new one.
                return Record(call_id, tool, user, str(error) if is_listening(port) else NO_ANSWER)
            except BenchError as error:
                return Record(call_id, tool, user, str(error))
    return Record(call_id, tool, user, "no replica took the connection")


def _outcome(reply: bytes, call_id: str) -> tuple[str, str]:
    """The last two fields of a `Record`."""
    result = json.loads(reply).get("result", {})
    match result:
        case {"isError": True, "_meta": {"trunkline/error": {"code": str(code)}}}:
            return code, ""
        case {"content": [{"text": str(text)}]} if text.startswith(f"{call_id} ") and not result.get(
            "isError"
        ):
            return "ok", text.removeprefix(f"{call_id} ")
    return repr(reply[:300]), ""
