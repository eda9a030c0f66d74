"""What the agent is asked to do, how it does it with and without scripts, and the right answers.

Each query was written before its results were seen. Don't reword one to make it rank better.
"""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import task_data
from agent import Agent, Need
from task_data import JOBS_DOWN, OWNER, REPOSITORIES

GET_ISSUE = Need("gitea__issueGetIssue", ("get an issue by number",), ("owner", "repo", "index"))
LIST_REPOSITORIES = Need(
    "gitea__userCurrentListRepos",
    ("list my repositories", "list repositories of the current user"),
    (),
)
LIST_ISSUES = Need(
    "gitea__issueListIssues", ("list open issues in a repository",), ("owner", "repo", "state", "open")
)
SEARCH_ISSUES = Need(
    "gitea__issueSearchIssues", ("search issues across all repositories",), ("state", "all", "limit")
)
CREATE_ISSUE = Need("gitea__issueCreateIssue", ("create an issue",), ("owner", "repo", "body", "title"))
QUERY = Need("prometheus__query", ("run a PromQL instant query",), ("query",))
LIST_FILES = Need("files__list_directory", ("list files in a directory",), ("path",))
READ_FILE = Need("files__read_text_file", ("read a text file",), ("path",))

SUM_REPORTS = "sum 50 files of 20 KB"


@dataclass(frozen=True)
class Task:
    name: str
    play: Callable[[Agent], object]
    answer: object


def all_tasks(folder: Path) -> list[Task]:
    """The task that writes comes last, so that every mode reads the same issues."""
    issues = [issue for repository in REPOSITORIES for issue in task_data.issues(repository)]
    reports = range(1, task_data.REPORTS + 1)
    return [
        Task("read one issue", _read_issue, task_data.issues("api")[2].title),
        Task("find the jobs that are down", _jobs_down, sorted(JOBS_DOWN)),
        Task("list the titles of 40 issues", _titles, sorted(issue.title for issue in issues)),
        Task(
            "count open issues by label in 4 repositories",
            _count_by_label,
            Counter(issue.label for issue in issues if issue.is_open),
        ),
        Task(
            SUM_REPORTS,
            lambda agent: _sum_reports(agent, folder / "reports"),
            sum(order["cents"] for report in reports for order in task_data.orders(report)),
        ),
        Task("open an issue for each job that is down", _report_jobs, sorted(JOBS_DOWN)),
    ]


def _read_issue(agent: Agent) -> object:
    """One call, for which the description of `run_script` says not to use it."""
    return json.loads(agent.text(GET_ISSUE, {"owner": OWNER, "repo": "api", "index": 3}))["title"]


def _jobs_down(agent: Agent) -> list[str]:
    series = json.loads(agent.text(QUERY, {"query": "up == 0"}))["data"]["result"]
    return sorted(each["metric"]["job"] for each in series)


def _titles(agent: Agent) -> object:
    """One call with a large result."""
    if agent.mode != "scripts":
        issues = agent.items(SEARCH_ISSUES, {"state": "all", "limit": 50}, ["title"])
        return sorted(issue["title"] for issue in issues)
    agent.learn(SEARCH_ISSUES, returns=r"\btitle: ")
    code = (
        "return (await tools.gitea__issueSearchIssues({state: 'all', limit: 50})).map(issue => issue.title)"
    )
    return sorted(agent.run(code))


def _count_by_label(agent: Agent) -> object:
    if agent.mode != "scripts":
        counts: Counter[str] = Counter()
        for repository in agent.items(LIST_REPOSITORIES, {}, ["name"]):
            arguments = {"owner": OWNER, "repo": repository["name"], "state": "open"}
            for issue in agent.items(LIST_ISSUES, arguments, ["labels"]):
                counts.update(label["name"] for label in issue["labels"])
        return counts
    agent.learn(LIST_REPOSITORIES, returns=r"\bname: ")
    agent.learn(LIST_ISSUES, returns=r"\blabels: \{[^}]*\bname: ")
    code = """
        const counts = {};
        for (const {name: repo} of await tools.gitea__userCurrentListRepos({}))
          for (const issue of await tools.gitea__issueListIssues({owner: input.owner, repo, state: 'open'}))
            for (const {name} of issue.labels) counts[name] = (counts[name] ?? 0) + 1;
        return counts
    """
    return agent.run(code, owner=OWNER)


def _sum_reports(agent: Agent, folder: Path) -> object:
    """The request names the folder, and says that each file has `orders`, with `cents`."""
    if agent.mode != "scripts":
        listing = agent.text(LIST_FILES, {"path": str(folder)})
        paths = [folder / line.removeprefix("[FILE] ") for line in listing.splitlines()]
        reports = [json.loads(agent.text(READ_FILE, {"path": str(path)})) for path in paths]
        return sum(order["cents"] for report in reports for order in report["orders"])
    agent.learn(LIST_FILES, returns=r"\bcontent: ")
    agent.learn(READ_FILE, returns=r"\bcontent: ")
    code = r"""
        const {content} = await tools.files__list_directory({path: input.folder});
        const files = await Promise.all(content.match(/\S+\.json/g).map(
          name => tools.files__read_text_file({path: `${input.folder}/${name}`})));
        return files.flatMap(file => JSON.parse(file.content).orders).reduce((sum, {cents}) => sum + cents, 0)
    """
    return agent.run(code, folder=str(folder))


def _report_jobs(agent: Agent) -> object:
    """Each job has a repository of its name. Gives the repositories that the new issues' links name."""
    jobs = _jobs_down(agent)
    if agent.mode == "scripts":
        agent.learn(CREATE_ISSUE, returns=r"\bhtml_url: ")
        code = """
            return Promise.all(input.jobs.map(async repo => (await tools.gitea__issueCreateIssue(
              {owner: input.owner, repo, body: {title: `${repo} is down`}})).html_url))
        """
        links = agent.run(code, owner=OWNER, jobs=jobs)
    else:
        calls = [{"owner": OWNER, "repo": job, "body": {"title": f"{job} is down"}} for job in jobs]
        links = [json.loads(agent.text(CREATE_ISSUE, arguments))["html_url"] for arguments in calls]
    return [link.split("/")[-3] for link in links]
