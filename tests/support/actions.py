"""A stand-in for the Actions runner: it checks a pull request out as actions/checkout does, and runs one step."""

import itertools
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import forked
import pytest
from standin import REPOSITORY, TOKEN, GitHub, user

SERVER = "https://git.example.invalid"
DETERMINISTIC = ("lint", "mypy", "verifiers", "tests", "smoke", "integrity", "proof")


def settings(top="", tables="", keep=()):
    """A gatekeeper.toml that leaves out the slow rungs, except those to `keep`."""
    off = "".join(f"{name}.enabled = false\n" for name in DETERMINISTIC if name not in keep)
    return {"gatekeeper.toml": f"{top}\n{off}{tables}\n"}


@dataclass
class Step:
    code: int
    log: str
    outputs: dict
    summary: str
    workspace: Path

    @property
    def report_file(self):
        return self.workspace / self.outputs["report"]

    @property
    def report(self):
        return json.loads(self.report_file.read_text())

    def rung(self, name):
        return next(rung for rung in self.report["rungs"] if rung["name"] == name)

    @property
    def commands(self):
        """The workflow commands that the runner would obey."""
        obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", self.log)
        return [line for line in obeyed.splitlines() if line.lstrip().startswith("::") or "##[" in line]


class Runner:
    def __init__(self, repo, github, folder):
        self.repo, self.github, self.folder = repo, github, folder
        self.new_processes = False  # a fork is quicker, but /proc shows its parent's environment
        self._numbers = itertools.count()

    def open(self, number=7, author="agnes", fork=False, **more):
        """Open, or push to, a pull request from the repository's current branch into main."""
        git = self.repo.git
        branch, head, base = git("branch", "--show-current"), git("rev-parse", "HEAD"), git("rev-parse", "main")
        merge = git("commit-tree", "-p", base, "-p", head, "-m", "Merge", git("merge-tree", "--write-tree", base, head))
        git("update-ref", f"refs/pull/{number}/head", head)
        git("update-ref", f"refs/pull/{number}/merge", merge)
        source = f"{author}/cafe" if fork else REPOSITORY
        label = f"{source.partition('/')[0]}:{branch}"
        first = {"number": number, "user": user(author), "title": "Title", "body": "", "requested_reviewers": []}
        self.pull = self.github.pulls.setdefault(number, first)
        self.pull["head"] = {"sha": head, "ref": branch, "label": label, "repo": {"full_name": source}}
        self.pull.update(base={"sha": base, "ref": "main"}, **more)
        self.github.commits = git("log", "--format=%B%x00", f"{base}..{head}").split("\0")
        return head

    def checkout(self, ref=None, *fetch_options):
        """Depth 1 of the test merge, unless another ref is given."""
        workspace = self.folder / f"job-{next(self._numbers)}" / "workspace"
        workspace.mkdir(parents=True)
        for args in (
            ("init", "-q"),
            ("remote", "add", "origin", self.repo.root.as_uri()),
            ("fetch", "-q", "--depth=1", *fetch_options, "origin", ref or f"refs/pull/{self.pull['number']}/merge"),
            ("checkout", "-q", "FETCH_HEAD"),
        ):
            subprocess.run(["git", *args], cwd=workspace, check=True)
        return workspace

    def environment(self, workspace, event, payload, inputs):
        temp = workspace.parent / "temp"
        (temp / "_runner_file_commands").mkdir(parents=True, exist_ok=True)
        (temp / "event.json").write_text(json.dumps(payload or {"action": "synchronize", "pull_request": self.pull}))
        env = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": SERVER,
            "GITHUB_WORKSPACE": str(workspace),
            "GITHUB_RUN_ID": "42",
            "RUNNER_TEMP": str(temp),
            "DOCKER_HOST": f"unix://{workspace.parent}/docker.sock",
            "UV_PYTHON_DOWNLOADS": "never",
            "PYTHONDONTWRITEBYTECODE": "",  # or each step would compile the whole gate again
        }
        for name in ("OUTPUT", "STEP_SUMMARY", "ENV", "PATH"):
            env[f"GITHUB_{name}"] = str(file := temp / "_runner_file_commands" / name)
            file.write_text("")
        given = {"token": TOKEN, "install": "none", **inputs}
        return env | {f"INPUT_{name.upper().replace('_', '-')}": str(value) for name, value in given.items()}

    def run(self, event="pull_request", payload=None, *, workspace=None, env=(), command=("action",), **inputs):
        workspace = workspace or self.checkout()
        variables = {**os.environ, **self.environment(workspace, event, payload, inputs), **dict(env)}
        if self.new_processes:
            return finished([sys.executable, "-P", "-m", "gatekeeper", *map(str, command)], workspace, variables)
        return _step(forked.gatekeeper(command, workspace, variables, merge_output=True), workspace)


def finished(args, workspace, env):
    done = subprocess.run(args, cwd=workspace, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return _step(done, workspace)


def _step(done, workspace):
    print(done.stdout)
    assert "Gatekeeper itself failed" not in done.stdout
    assert TOKEN not in done.stdout
    files = workspace.parent / "temp/_runner_file_commands"
    outputs = dict(line.split("=", 1) for line in (files / "OUTPUT").read_text().splitlines())
    return Step(done.returncode, done.stdout, outputs, (files / "STEP_SUMMARY").read_text(), workspace)


@pytest.fixture
def github():
    server = GitHub()
    yield server
    server.close()


@pytest.fixture
def runner(repo, github, tmp_path):
    return Runner(repo, github, tmp_path)
