"""The change's code is untrusted. Every secret here is made up, and every file and socket is a stand-in."""

import json
import os
import shutil
import socket
import stat
import sys
import tempfile
from pathlib import Path

import pytest
import snoop
from actions import Runner, settings

import gatekeeper

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
SNOOP = Path(snoop.__file__).read_bytes()
SNOOPING_TEST = """
    import json, os, snoop

    def test_snoop():
        reached = snoop.reached(**json.load(open(os.environ["TARGETS"])))
        raise AssertionError(f"reached: {reached} as {os.getuid()} with {os.environ['DATABASE_URL']}")
"""


@pytest.fixture
def job(repo, github):
    """A runner whose files anyone could read and write, were it not for the gate."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    runner = Runner(repo, github, folder)
    runner.new_processes = True
    repo.propose({"snoop.py": SNOOP, "tests/test_snoop.py": SNOOPING_TEST}, settings(keep=["tests"]))
    runner.open()
    workspace = runner.checkout()
    env = runner.environment(workspace, "pull_request", None, {})
    credentials = [Path(env["RUNNER_TEMP"], "git-credentials-1.config"), workspace / ".git/config"]
    for file in credentials:
        with file.open("a") as out:
            out.write("[credential]\n\tpassword = made-up-checkout-token\n")
    outputs = [env[f"GITHUB_{name}"] for name in ("OUTPUT", "ENV", "PATH", "STEP_SUMMARY")]
    with socket.socket(socket.AF_UNIX) as docker:
        docker.bind(path := env["DOCKER_HOST"].removeprefix("unix://"))
        docker.listen()
        for stand_in in (path, *outputs):
            os.chmod(stand_in, 0o666)
        targets = {"marker": "made-up-", "files": list(map(str, credentials)), "outputs": outputs, "socket_path": path}
        (folder / "targets.json").write_text(json.dumps(targets))
        more = {"TARGETS": str(folder / "targets.json"), "DATABASE_URL": "postgres:///cafe"}
        more |= {"GITHUB_TOKEN": "made-up-other-token", "ACTIONS_RUNTIME_TOKEN": "made-up-runtime-token"}
        yield lambda **inputs: runner.run(workspace=workspace, env=more, judge_api_key="made-up-key", **inputs)
        assert os.stat(path).st_mode & 0o777 == 0o666
    shutil.rmtree(folder)


def expected():
    """What each platform leaves open; docs/security.md has the same table.

    Where other users may not enter the folders of this Python or of Gatekeeper, the child is allowed to read files.
    """
    if os.geteuid() != 0:
        return f"reached: ['file', 'output', 'socket'] as {os.getuid()}"
    needed = (Path(sys.executable).resolve(), Path(sys.prefix, "pyvenv.cfg"), Path(gatekeeper.__file__))
    closed = any(not folder.stat().st_mode & stat.S_IXOTH for file in needed for folder in file.parents)
    return f"reached: {['file'] if closed else []} as 65534"


def test_the_tests_get_the_steps_environment_and_none_of_its_secrets(job, monkeypatch):
    monkeypatch.setenv("KEY", "made-up-index-key")
    step = job(install_env="KEY")
    assert f"{expected()} with postgres:///cafe" in step.log
    assert "forged" not in step.outputs
    assert (step.workspace.parent / "temp/_runner_file_commands/ENV").read_text() == ""
    assert (step.report_file.stat().st_uid, step.report["verdict"]) == (os.geteuid(), "fail")


def test_the_install_is_confined_like_the_tests(job, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    step = job(install='python snoop.py "$TARGETS"; exit 1')
    assert expected() in step.log
