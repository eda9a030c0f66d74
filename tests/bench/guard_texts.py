"""Texts for a guard to scan: ordinary ones, and those that cost it the most."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from secrets import token_hex
from uuid import UUID

from client import Json, compact
from plan import REPO, BenchError

RULES_FILE = REPO / "gateway/src/detect/secret_rules.rs"
SECRET_MARKER = "[redacted:github_token]"


def made_up_secret() -> str:
    return "ghp_" + token_hex(18)


def manual_paragraphs() -> list[str]:
    """English with code, tables and links."""
    pages = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
    return [paragraph for page in pages for paragraph in page.read_text().split("\n\n")]


def api_records(size: int) -> list[Json]:
    """Issues as a forge's API gives them, with `size` bytes of JSON in all."""
    records: list[Json] = []
    for record in _issues():
        records.append(record)
        if (size := size - len(compact(record))) <= 0:
            break
    return records


def _issues() -> Iterator[Json]:
    random = Random(0)
    sentence = "the build fails when a user saves an empty report after upgrading to this release"
    words, site = sentence.split(), "https://forge.example.com"

    def moment() -> str:
        month, day, hour, minute = (random.randint(1, most) for most in (12, 28, 23, 59))
        return f"2026-{month:02}-{day:02}T{hour:02}:{minute:02}:00Z"

    while True:
        number, user = random.randrange(100_000), f"user{random.randrange(1000)}"
        yield {
            "id": str(UUID(int=random.getrandbits(128), version=4)),
            "number": number,
            "url": f"{site}/api/v1/repos/acme/billing/issues/{number}",
            "title": " ".join(random.choices(words, k=7)),
            "body": "\n".join(" ".join(random.choices(words, k=12)) for _ in range(2)),
            "state": random.choice(["open", "closed"]),
            "author": {"login": user, "email": f"{user}@example.com", "avatar_url": f"{site}/avatars/{user}"},
            "labels": random.sample(["bug", "docs", "urgent", "needs-review"], 2),
            "commit": random.randbytes(20).hex(),
            "created_at": moment(),
            "updated_at": moment(),
        }


def keywords() -> list[str]:
    """What makes the scanner try each rule. They are read from its source, so that none is left out."""
    source = RULES_FILE.read_text()
    lists = re.findall(r'^ *rule\("\w+", &\[(".*?")\], r', source, re.MULTILINE)
    if f"TOKENS: [SecretRule; {len(lists)}]" not in source:
        raise BenchError(f"the keywords could not be read from {RULES_FILE.name}")
    return [keyword for each in lists for keyword in re.findall(r'"([^"]+)"', each)]


@dataclass(frozen=True)
class Hostile:
    """A text that is `start`, and then `unit` over and over."""

    name: str
    unit: str
    start: str = ""
    # What the guard leaves of each unit, if it changes it.
    unit_left: str | None = None
    # The kind of secret that the whole text is, if it is one.
    kind: str | None = None

    def sent_and_left(self, size: int) -> tuple[str, str]:
        """The text, of about `size` bytes as JSON, and what the guard must leave of it."""
        count = max(1, size // (len(compact(self.unit)) - 2))
        left = self.start + (self.unit if self.unit_left is None else self.unit_left) * count
        return self.start + self.unit * count, f"[redacted:{self.kind}]" if self.kind else left


def near_misses() -> Hostile:
    """Each keyword starts a word that is long enough to be searched, and is no secret."""
    return Hostile("each keyword in a word", "".join(f"{each}{'a' * 15}%%%% " for each in keywords()))


def hostile() -> list[Hostile]:
    # `%` continues a word, and is in no secret. So every rule runs over the whole text, and none matches.
    one_word = "".join(f"{each}%" for each in keywords())
    pem_header = "-----BEGIN " + "PRIVATE KEY-----\n"
    return [
        Hostile("all keywords in one word", one_word),
        # Each level of escapes makes the scanner go over the text again.
        Hostile("all keywords in one word, after nested escapes", one_word, start="\\" * 8 + " "),
        near_misses(),
        Hostile("unfinished JWTs", "eyJ-"),
        Hostile("nested backslashes", "\\"),
        Hostile("unfinished ANSI colours", "\x1b[0;1;", unit_left="[0;1;"),
        Hostile("unfinished ANSI titles", "\x1b]0;title", unit_left="]0;title"),
        Hostile("tag characters between letters", "a\U000e0041", unit_left="a"),
        Hostile("unfinished URL passwords", "://a:"),
        Hostile("long unfinished URL passwords", f"://{'a' * 128}:{'b:' * 128}"),
        Hostile("PEM headers", pem_header),
        Hostile("PEM headers in each other's fields", f"Comment: a{pem_header}"),
        Hostile("one endless private key", "\n" + "Ab0+" * 16, start=pem_header, kind="private_key"),
        Hostile("one endless token", "Ab0-", start="sk-" + "ant-", kind="anthropic_key"),
        Hostile("nothing but secrets", f"AKIA{'A0' * 8} ", unit_left="[redacted:aws_access_key] "),
    ]
