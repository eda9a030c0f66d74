"""Real Gitea, Prometheus and the MCP filesystem server, as the tests install them."""

import base64
import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import servers
import task_data
from client import PATIENCE_SECONDS, Json, compact
from plan import REPO, BenchError, Skipped, shared

FILESYSTEM_SERVER = REPO / ".tools/node/node_modules/.bin/mcp-server-filesystem"

# Gitea refuses to run as root without the first line.
GITEA_SETTINGS = """I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
LOG_SQL = false
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


@contextmanager
def upstreams() -> Iterator[tuple[Json, Path]]:
    """The `upstreams` of a config, filled with `task_data`, and the folder that `files` serves."""
    for program in ("gitea", "prometheus", "node", str(FILESYSTEM_SERVER)):
        if shutil.which(program) is None:
            raise Skipped(f"{Path(program).name} is missing: run `tests/setup node bin`")
    with _prometheus() as prometheus, _gitea() as gitea, TemporaryDirectory() as folder:
        for name, text in task_data.files().items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        files = {"command": str(FILESYSTEM_SERVER), "args": [folder]}
        yield {"gitea": gitea, "prometheus": prometheus, "files": files}, Path(folder)


@contextmanager
def _prometheus() -> Iterator[Json]:
    """It scrapes itself once for each job, and once at a path that it lacks for each that is to be down."""
    description = shared("openapi/prometheus.yaml")
    port, once_open = servers.free_port()
    jobs = [
        {
            "job_name": job,
            "metrics_path": "/missing" if job in task_data.JOBS_DOWN else "/metrics",
            "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
        }
        for job in task_data.JOBS
    ]
    config = compact({"global": {"scrape_interval": "2s"}, "scrape_configs": jobs})
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command += [f"--web.listen-address=127.0.0.1:{port}"]
    with servers.running(command, once_open, {"prometheus.yml": config}) as server:
        yield {"type": "rest", "url": f"{server.origin}/api/v1", "openapi": str(description)}


def wait_for_scrapes(prometheus: Json) -> None:
    def has_all_jobs() -> bool:
        with closing(HTTPConnection(prometheus["url"].split("/")[2], timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET", "/api/v1/query?query=up")
            return connection.getresponse().read().count(b'"job"') == len(task_data.JOBS)

    servers.wait_until("Prometheus to scrape every job", has_all_jobs)


@contextmanager
def _gitea() -> Iterator[Json]:
    port, once_open = servers.free_port()
    user, password = task_data.OWNER, token_hex(16)
    with TemporaryDirectory() as folder:
        settings = Path(folder, "custom/conf/app.ini")
        settings.parent.mkdir(parents=True)
        settings.write_text(GITEA_SETTINGS.format(port=port))
        gitea = ["env", f"HOME={folder}", "gitea", "--work-path", folder]
        account = ["--username", user, "--password", password, "--email", f"{user}@example.com"]
        for arguments in (["migrate"], ["admin", "user", "create", *account, "--must-change-password=false"]):
            done = subprocess.run([*gitea, *arguments], capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise BenchError(f"gitea {arguments[0]} failed: {done.stdout}{done.stderr}")
        with servers.running([*gitea, "web"], once_open, {}) as server:
            headers = {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}
            _fill_gitea(port, headers)
            yield {
                "type": "rest",
                "url": f"{server.origin}/api/v1",
                "openapi": f"{server.origin}/swagger.v1.json",
                "headers": headers,
            }


def _fill_gitea(port: int, headers: dict[str, str]) -> None:
    def create(path: str, body: Json) -> int:
        with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
            as_json = {"Content-Type": "application/json"}
            connection.request("POST", f"/api/v1{path}", compact(body), headers | as_json)
            response = connection.getresponse()
            if response.status != 201:
                raise BenchError(f"POST {path} got HTTP {response.status}: {response.read()[:300]!r}")
            return int(json.load(response)["id"])

    for repository in task_data.REPOSITORIES:
        create("/user/repos", {"name": repository})
        path = f"/repos/{task_data.OWNER}/{repository}"
        ids = {
            name: create(f"{path}/labels", {"name": name, "color": "#336699"}) for name in task_data.LABELS
        }
        for issue in task_data.issues(repository):
            body = {"title": issue.title, "body": issue.body, "closed": not issue.is_open}
            create(f"{path}/issues", body | {"labels": [ids[issue.label]]})
