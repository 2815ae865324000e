"""What the action takes over from the steps before it."""

import os
import stat
import sys

import pytest
from actions import settings
from projects import SOURCE, TESTS, append

from gatekeeper.github import confinement, project_python
from gatekeeper.github.localhost import with_advice_on_localhost
from gatekeeper.report import RungResult, Status
from gatekeeper.rules import finding
from gatekeeper.system import process
from gatekeeper.system.user import User

as_root = pytest.mark.skipif(os.geteuid() != 0 or sys.platform != "linux", reason="only root can be another user")
READS = """

def test_set_up():
    import os

    assert (open("made.txt").read(), os.listdir("uploads/new")) == ("tea", [])
"""


def test_the_tests_get_untracked_files_and_empty_folders_but_no_edit_to_a_tracked_file(runner, repo):
    repo.propose({"notes.txt": ""}, {TESTS: append(READS), **settings(keep=["tests"])})
    runner.open()
    workspace = runner.checkout()
    (workspace / "uploads/new").mkdir(parents=True)
    (workspace / "made.txt").write_text("tea")
    (workspace / SOURCE).write_text("raise SystemExit")
    step = runner.run(workspace=workspace, python=sys.executable)
    assert (step.code, step.rung("tests")["summary"]) == (0, "5 passed")
    assert f"an earlier step edited {SOURCE}" in step.log


@pytest.mark.parametrize(
    ("folder", "wanted"),
    [
        ("/nowhere/Python/3.13.1/x64", "3.13"),
        ("/nowhere/Python/3.14.0-rc.1/arm64-freethreaded", "3.14t"),
        ("/nowhere/PyPy/3.10.14/x64", "pypy@3.10"),
        (sys.prefix, f"{sys.prefix}/bin/python"),
        ("", ""),
    ],
    ids=["CPython", "free-threaded", "PyPy", "on the runner", "none"],
)
def test_the_python_of_setup_python(monkeypatch, folder, wanted):
    monkeypatch.setenv("pythonLocation", folder)
    assert project_python.from_setup_python() == wanted


@as_root
def test_root_stops_searching_a_folder_that_others_can_write_to(monkeypatch, tmp_path):
    (tmp_path / "open/bin").mkdir(parents=True)
    (tmp_path / "open").chmod(stat.S_IRWXU | stat.S_IRWXO)
    before = f"{tmp_path}/open:{tmp_path}/open/bin:{tmp_path}/missing:.:/usr/bin"
    monkeypatch.setenv("PATH", before)
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert (confinement.distrust_open_folders(), os.environ["PATH"]) == ({"PATH": before}, "/usr/bin")


@as_root
def test_the_unprivileged_user_can_open_its_standard_streams_by_name():
    script = ["/bin/sh", "-ec", "echo out > /dev/stdout; echo err > /dev/stderr"]
    done = process.run(script, "/", {}, limits=process.Limits(User()))
    assert (done.code, done.stdout, done.stderr) == (0, b"out\n", b"err\n")


@pytest.mark.parametrize(
    ("said", "is_advised"),
    [
        ('connection to server at "localhost" (127.0.0.1), port 5432 failed: Connection refused', True),
        ("Error 111 connecting to localhost:6379. Connection refused.", True),
        ("Error 111 connecting to redis:6379. Connection refused.", False),
        ("assert 'localhost' == 'example.com'", False),
    ],
)
def test_a_refusal_on_localhost_gets_advice(said, is_advised):
    failed = RungResult.of("tests", "1 failed", [finding("tests/failed", "test_a failed", detail=said)])
    assert ("service's name" in with_advice_on_localhost(failed).findings[0].fix) == is_advised
    assert ("service's name" in with_advice_on_localhost(RungResult("tests", Status.ERROR, said)).summary) == is_advised
