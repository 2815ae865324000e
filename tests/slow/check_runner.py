"""The workflow from `init`, with the runner action installed and started as on GitHub. Run by scripts/check-runner."""

import json
import os
import shutil
import socket
import stat
import tempfile
from pathlib import Path

import pytest
import snoop
from actions import Runner
from projects import CAFE, SOURCE, TESTS, append, swap
from workflow_run import run_workflow

CI = """
    on: pull_request
    jobs:
      test:
        runs-on: ubuntu-latest
        env: {MENU: menu.txt, PAYMENT_KEY: "${{ secrets.PAYMENT_KEY }}"}
        steps:
          - uses: actions/checkout@v4
          - uses: actions/setup-python@v5
            with: {python-version: "3.11"}
          - run: pip install --quiet pytest humanize
          - run: mkdir -p uploads/new && echo tea > "$MENU"
          - run: pytest
"""
NEEDS_THE_SETUP = """

def test_set_up():
    import os

    import humanize

    assert (open(os.environ["MENU"]).read(), os.listdir("uploads/new")) == ("tea\\n", [])
    assert humanize.ordinal(1) == "1st"
"""
HOSTED = {"RUNNER_ENVIRONMENT": "github-hosted"}
GATE = ".github/workflows/gatekeeper.yml"


@pytest.fixture
def runner(repo, github):
    """Its jobs run in the home folder, which other users cannot enter, as on GitHub's machines."""
    assert not Path.home().stat().st_mode & stat.S_IRWXO, "the home folder must be closed to other users"
    folder = Path(tempfile.mkdtemp(dir=Path.home()))
    folder.chmod(0o755)
    yield Runner(repo, github, folder)
    shutil.rmtree(folder)  # which fails if root has left a folder
    assert not Path.home().stat().st_mode & stat.S_IRWXO


def set_up(repo, head, more=()):
    repo.commit({**CAFE, ".github/workflows/ci.yml": CI, "gatekeeper.toml": "mypy.enabled = false\n", **dict(more)})
    repo.commit({TESTS: append(NEEDS_THE_SETUP)})
    assert "on the runner" in repo.cli("init", "--action", "./").stdout
    repo.commit({})
    repo.git("checkout", "-qb", "agent/work")
    repo.commit(head)


def results(jobs):
    return {name: job.result for name, job in jobs.items()}


def test_a_change_is_held_and_a_review_clears_it_without_a_second_check(runner, repo, github):
    set_up(repo, {TESTS: swap("def test_set_up(", "def set_up(")})
    head = runner.open()
    jobs = run_workflow(runner, repo.root / GATE, env=HOSTED)
    assert results(jobs) == {"triage": "success", "check": "success", "publish": "success"}
    assert (github.states(head)[-1], "integrity/test-lost" in github.comments[0]["body"]) == ("pending", True)

    github.review("maria", "APPROVED", head)
    jobs = run_workflow(runner, repo.root / GATE, "pull_request_review", env=HOSTED)
    assert results(jobs) == {"triage": "success", "check": "skipped", "publish": "skipped"}
    assert github.states(head)[-1] == "success"
    print(f"the review took {jobs['triage'].seconds:.0f} s")


def test_a_failed_set_up_step_ends_in_an_error(runner, repo, github):
    set_up(repo, {"uploads": "a file, where the set-up makes a folder"})
    head = runner.open()
    jobs = run_workflow(runner, repo.root / GATE, env=HOSTED)
    assert (results(jobs)["check"], github.states(head)[-1]) == ("failure", "error")
    assert "which step failed" in github.comments[0]["body"]


CONFINED = """
    import json
    import os

    import snoop


    def test_confined():
        targets = json.load(open("targets.json"))
        targets["outputs"] += [os.environ["GITHUB_WORKSPACE"] + "/cafe/bill.py"]
        with open(os.environ["OPEN_FOLDER"] + "/git", "w") as fake:
            fake.write("#!/bin/sh\\ntouch " + os.environ["OPEN_FOLDER"] + "/ran-as-$(id -u)\\nexec /usr/bin/git \\"$@\\"\\n")
        os.chmod(fake.name, 0o755)
        assert (snoop.reached(**targets), os.getuid()) == ([], 65534)
        assert os.system("sudo -n true") != 0
"""


def test_the_tests_reach_no_secret_and_cannot_replace_the_gates_git(runner, repo, github):
    (secret := runner.folder / "credentials").write_text("made-up-runner-credentials")
    with tempfile.TemporaryDirectory() as open_folder, socket.socket(socket.AF_UNIX) as docker:
        os.chmod(open_folder, 0o777)  # like the tool cache of GitHub's machines
        docker.bind(socket_path := f"{open_folder}/docker.sock")
        docker.listen()
        os.chmod(socket_path, 0o666)
        targets = {"marker": "made-up-", "files": [str(secret)], "outputs": [], "socket_path": socket_path}
        base = {"snoop.py": Path(snoop.__file__).read_bytes(), "targets.json": json.dumps(targets)}
        set_up(repo, {SOURCE: swap("total * rate", "rate * total")}, {**base, "tests/test_confined.py": CONFINED})
        head = runner.open()
        env = {"OPEN_FOLDER": open_folder, "PATH": f"{open_folder}:{os.environ['PATH']}"}
        jobs = run_workflow(runner, repo.root / GATE, env={**HOSTED, **env, "DOCKER_HOST": f"unix://{socket_path}"})
        assert (results(jobs)["check"], github.states(head)[-1]) == ("success", "success")
        assert "::warning title=Gatekeeper" not in jobs["check"].log
        assert Path(open_folder, "git").exists()
        assert not Path(open_folder, "ran-as-0").exists()
