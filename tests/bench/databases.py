"""An empty store of either kind, and a way into it beside the gateway's."""

import os
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Literal, Protocol

import servers
from client import PATIENCE_SECONDS, Json
from plan import BenchError, Skipped
from servers import Server

DatabaseKind = Literal["sqlite", "postgres"]
KINDS: tuple[DatabaseKind, ...] = ("sqlite", "postgres")

NOBODY = 65534


class Database(Protocol):
    def settings(self) -> Json:
        """What makes a gateway use it."""

    def run(self, statement: str) -> int:
        """The first value that the statement gives. 0 for none, or for null."""

    def size_bytes(self) -> int:
        """On disk, without the write-ahead log."""


@dataclass(frozen=True)
class Sqlite:
    folder: Path

    def settings(self) -> Json:
        return {"state_dir": str(self.folder)}

    def run(self, statement: str) -> int:
        try:
            with closing(sqlite3.connect(self.folder / "store.db", PATIENCE_SECONDS)) as file, file:
                rows = file.execute(statement).fetchall()
        except sqlite3.Error as error:
            raise BenchError(f"{statement} failed: {error}") from error
        return int(rows[0][0] or 0) if rows else 0

    def size_bytes(self) -> int:
        return self.run("PRAGMA page_count") * self.run("PRAGMA page_size")


@dataclass(frozen=True)
class Postgres:
    programs: Path
    url: str

    def settings(self) -> Json:
        return {"store": self.url, "cluster": {"secret": token_hex(32)}}

    def run(self, statement: str) -> int:
        command = [str(self.programs / "psql"), "--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]
        command += ["--command", statement, self.url]
        psql = subprocess.run(command, capture_output=True, text=True, check=False)
        if psql.returncode != 0:
            raise BenchError(f"{statement} failed: {psql.stderr}")
        return int(psql.stdout.strip() or 0)

    def size_bytes(self) -> int:
        return self.run("SELECT pg_database_size(current_database())")


@contextmanager
def empty(kind: DatabaseKind) -> Iterator[Database]:
    with TemporaryDirectory() as folder:
        if kind == "sqlite":
            yield Sqlite(Path(folder))
        else:
            database, start = new_postgres(Path(folder))
            with start():
                yield database
                # So that it has little left to write when it is told to stop.
                database.run("CHECKPOINT")


def new_postgres(folder: Path) -> tuple[Postgres, Callable[[], AbstractContextManager[Server]]]:
    """A database, and what runs its server. With the default settings, every commit waits for the disk."""
    initdb = shutil.which("initdb")
    if initdb is None:
        raise Skipped("PostgreSQL's initdb is not on PATH")
    programs, password = Path(initdb).resolve().parent, token_hex(16)
    (folder / "password").write_text(password)
    # PostgreSQL refuses to run as root.
    user = NOBODY if os.geteuid() == 0 else None
    servers.hand_over(folder, user)
    command = [
        str(programs / "initdb"),
        "--pgdata",
        "data",
        "--no-sync",
        "--locale",
        "C",
        "--encoding",
        "UTF8",
    ]
    command += ["--username", "bench", "--auth", "scram-sha-256", "--pwfile", "password"]
    made = subprocess.run(
        command, cwd=folder, user=user, group=user, capture_output=True, text=True, check=False
    )
    if made.returncode != 0:
        raise BenchError(f"initdb failed: {made.stderr}")

    port, _ = servers.free_port()

    def once_ready(output: str) -> list[int] | None:
        # Its port opens before it takes queries.
        return [port] if "ready to accept connections" in output else None

    command = [str(programs / "postgres"), "-D", str(folder / "data"), "-p", str(port)]
    command += ["-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories="]
    database = Postgres(programs, f"postgres://bench:{password}@127.0.0.1:{port}/postgres")
    return database, partial(servers.running, command, once_ready, {}, user)
