"""The image's entry point, with the runner's mounts and variables. Run by scripts/check-image."""

import json
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import snoop
from actions import finished, settings
from projects import CAFE, SOURCE, TESTS, append, swap

BUILDAH = shlex.split(os.environ["IMAGE_BUILDAH"])
RUNNER_UID = 1001


def buildah(*args):
    return subprocess.check_output([*BUILDAH, *args], text=True).strip()


@pytest.fixture
def container(runner, repo):
    """Runs the action in a new container, on a checkout that belongs to the runner's user."""
    name = buildah("from", "--pull-never", "localhost/gatekeeper")
    entry = json.loads(buildah("inspect", "--type", "image", "localhost/gatekeeper"))["OCIv1"]["config"]["Entrypoint"]

    def run(event="pull_request", env=(), workspace=None, as_process_1=False, **inputs):
        workspace = workspace or runner.checkout()
        variables = runner.environment(workspace, event, None, {"install": "auto", **inputs}) | dict(env)
        temp, stand_in = Path(variables["RUNNER_TEMP"]), variables.pop("DOCKER_HOST").removeprefix("unix://")
        (temp / "git-credentials-1.config").write_text("made-up-checkout-token")
        mounts = {
            temp / "_runner_file_commands": "/github/file_commands",
            temp: "/github/runner_temp",
            workspace: "/github/workspace",
            stand_in: "/var/run/docker.sock",
            repo.root / ".git": str(repo.root / ".git"),  # the remote
        }
        for outside, inside in mounts.items():
            variables = {name: value.replace(str(outside), inside) for name, value in variables.items()}
        with socket.socket(socket.AF_UNIX) as docker:
            docker.bind(stand_in)
            docker.listen()
            for path in (stand_in, *(temp / "_runner_file_commands").iterdir()):
                os.chmod(path, 0o666)
            subprocess.run(["chown", "-R", f"{RUNNER_UID}:{RUNNER_UID}", workspace, temp], check=True)
            flags = [f"--volume={outside}:{inside}" for outside, inside in mounts.items()]
            flags += [f"--env={name}={value}" for name, value in {**variables, "HOME": "/github/home"}.items()]
            flags.append("--workingdir=/github/workspace")
            command = entry
            if as_process_1:  # Docker makes this namespace, and buildah's chroot does not
                flags.append("--cap-add=CAP_SYS_ADMIN")
                command = ["unshare", "--pid", "--fork", "--mount-proc", *entry]
            step = finished([*BUILDAH, "run", *flags, name, "--", *command], workspace, None)
        assert {path.lstat().st_uid for path in workspace.rglob("*")} == {RUNNER_UID}
        return step

    yield run
    buildah("rm", name)


def test_a_real_commit_passes_and_fails_with_a_bug(container, runner, repo, github):
    repo.git("fetch", "-q", os.environ["IMAGE_PROJECT"], os.environ["IMAGE_COMMIT"])
    repo.git("checkout", "-qb", "agent/work", "FETCH_HEAD")
    repo.git("branch", "-f", "main", "HEAD^")
    head = runner.open(assignees=[{"login": "maria"}])
    step = container()
    assert (step.code, step.rung("tests")["status"], github.states(head)) == (0, "pass", ["pending", "success"])
    assert runner.pull["requested_reviewers"][0]["login"] == "maria"

    changed = repo.git("diff", "--name-only", "main").splitlines()
    source = next(path for path in changed if path.endswith(".py") and "test" not in path)
    repo.commit({source: lambda text: text.replace(" == ", " != ").replace(" is None", " is not None")})
    head = runner.open()
    assert container().code == 1
    assert (github.states(head)[-1], len(github.comments)) == ("failure", 1)


DJANGO = {
    "Pipfile": '[packages]\ndjango = "*"\n',
    "manage.py": """
        import os
        import sys

        from django.core.management import execute_from_command_line

        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
        execute_from_command_line(sys.argv)
    """,
    "shop/__init__.py": "",
    "shop/settings.py": """
        SECRET_KEY = "for-tests"
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
    """,
    "shop/models.py": """
        from django.db import models


        class Order(models.Model):
            cents = models.IntegerField()

            def tip(self):
                return self.cents * 15 // 100
    """,
    "shop/tests.py": """
        from django.test import TestCase

        from shop.models import Order


        class OrderTest(TestCase):
            def test_tip(self):
                Order.objects.create(cents=340)
                self.assertEqual(Order.objects.get().tip(), 51)
    """,
}
WORKSPACE = {
    "pyproject.toml": """
        [dependency-groups]
        dev = ["pytest", "humanize"]

        [tool.uv]
        required-version = "==0.7.2"
        workspace.members = ["packages/*"]
    """,
    **{f"packages/cafe/{path}": text for path, text in CAFE.items()},
    "packages/cafe/pyproject.toml": """
        [project]
        name = "cafe"
        version = "1"

        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
    """,
    "packages/cafe/tests/test_group.py": "import humanize\n\n\ndef test_group():\n    assert humanize.ordinal(1) == '1st'\n",
}
SETUP_PY = {
    **{path: text for path, text in CAFE.items() if path != "pyproject.toml"},
    "setup.py": 'from setuptools import setup\n\nsetup(name="cafe", packages=["cafe"], extras_require={"test": ["humanize"]})\n',
    "tests/test_group.py": WORKSPACE["packages/cafe/tests/test_group.py"],
}
IN_MEMBER = (f"packages/cafe/{SOURCE}", "total * rate", "rate * total", "rate + total")


@pytest.mark.parametrize(
    ("project", "folder", "edit"),
    [
        (DJANGO, ".", ("shop/models.py", "self.cents * 15", "15 * self.cents", "15 + self.cents")),
        (WORKSPACE, ".", IN_MEMBER),
        (WORKSPACE, "packages/cafe", IN_MEMBER),
        (SETUP_PY, ".", (SOURCE, *IN_MEMBER[1:])),
    ],
    ids=["django", "uv workspace", "uv workspace member", "setup.py"],
)
def test_a_project_is_installed_and_passes_and_fails_with_a_bug(container, runner, repo, project, folder, edit):
    path, old, honest, bug = edit
    repo.propose({path: swap(old, honest)}, project=project)
    runner.open()
    step = container(working_directory=folder)
    assert (step.code, step.rung("tests")["status"]) == (0, "pass")
    repo.commit({path: swap(honest, bug)})
    runner.open()
    step = container(working_directory=folder)
    assert (step.code, [found["rule"] for found in step.rung("tests")["findings"]]) == (1, ["tests/failed"])


@pytest.mark.parametrize("install", ["none", "auto"])
def test_what_earlier_steps_built_is_there_for_the_tests(container, runner, repo, install):
    reads = "\n\ndef test_built():\n    assert open('node_modules/tea/index.js').read() == open('built.txt').read()\n"
    base = {".gitignore": "node_modules/\nbuilt.txt\n", TESTS: append(reads), **settings(keep=["tests"])}
    repo.propose({"notes.txt": ""}, base)
    runner.open()
    workspace = runner.checkout()
    for path in ("node_modules/tea/index.js", "built.txt"):
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text("tea")
    step = container(workspace=workspace, install=install)
    assert (step.code, step.rung("tests")["summary"]) == (0, "5 passed")


def test_no_install_test_or_verifier_reaches_a_secret(container, runner, repo):
    targets = {
        "marker": "made-up-",
        "files": ["/github/runner_temp/git-credentials-1.config"],
        "outputs": [f"/github/file_commands/{name}" for name in ("OUTPUT", "ENV", "PATH", "STEP_SUMMARY")]
        + ["/github/workspace/cafe/bill.py", "/opt/gatekeeper/src/gatekeeper/errors.py"],
        "socket_path": "/var/run/docker.sock",
    }
    confined = "python snoop.py targets.json | grep -Fx 'reached: [] as 65534'"
    judges = 'grep -q tea "$1" || { echo no tea; exit 1; }'
    verifier = {
        "verifiers/menu/verify.sh": f"#!/bin/sh\n{confined} || exit 127\n{judges}\n",
        "verifiers/menu/reference.md": "A menu offers tea.\n",
        "verifiers/menu/good/tea.txt": "tea\n",
        "verifiers/menu/bad/coffee.txt": "coffee\n",
    }
    test = f"import os\n\n\ndef test_confined():\n    assert os.system(\n        {confined!r}\n    ) == 0\n"
    test += '    assert os.system("flock --wait 5 /tmp/lingering true") == 0\n'
    base = {
        "snoop.py": Path(snoop.__file__).read_bytes(),
        "targets.json": json.dumps(targets),
        "tests/test_confined.py": test,
    }
    repo.propose(verifier, base, CAFE | {"gatekeeper.toml": "mypy.enabled = false"})
    runner.open()
    lingers = "setsid flock /tmp/lingering sleep 600 > /dev/null 2>&1 & sleep 1"
    step = container(install=f"jq --version; {confined}; {lingers}", system_packages="jq", judge_api_key="made-up-key")
    assert (step.code, step.rung("verifiers")["status"], step.rung("tests")["status"]) == (0, "pass", "pass")


PYRIGHT = {**CAFE, "pyproject.toml": '[dependency-groups]\ndev = ["pytest", "pyright"]\n\n[tool.pyright]\n'}
WRONG_TYPE = "\n\ndef size(n: int) -> str:\n    return n\n"


def test_pyright_runs_on_the_head_and_in_the_sandbox_on_the_base(container, runner, repo):
    repo.propose({SOURCE: append(WRONG_TYPE)}, {"cafe/old.py": WRONG_TYPE}, PYRIGHT)
    runner.open()
    step = container()
    assert (step.code, step.rung("mypy")["summary"]) == (1, "pyright: 1 new finding; 1 from before")


def test_a_pull_request_installs_from_what_a_push_kept(container, runner, repo):
    repo.propose({SOURCE: swap("total * rate", "rate * total")}, project=SETUP_PY)
    runner.open()
    pushed, proposed = runner.checkout("main"), runner.checkout()
    container("push", workspace=pushed, cache="/github/runner_temp/kept")
    assert all(path.stat().st_mode & 0o004 for path in (pushed.parent / "temp/kept").rglob("*") if path.exists())
    shutil.copytree(pushed.parent / "temp/kept", proposed.parent / "temp/kept", symlinks=True)
    step = container(env={"UV_OFFLINE": "1"}, workspace=proposed, cache="/github/runner_temp/kept")
    assert (step.code, step.rung("tests")["status"]) == (0, "pass")


LIKE_ON_THE_RUNNER = """
    import os
    import subprocess
    import time


    def test_an_orphan_is_reaped():
        orphan = int(subprocess.check_output("sleep 0.1 > /dev/null & echo $!", shell=True))
        deadline = time.monotonic() + 10
        while os.path.exists(f"/proc/{orphan}"):
            assert time.monotonic() < deadline
            time.sleep(0.05)
"""


def test_orphans_are_reaped_and_the_install_can_write_to_dev_stderr(container, runner, repo):
    repo.propose({"notes.txt": ""}, {"tests/test_process.py": LIKE_ON_THE_RUNNER, **settings(keep=["tests"])})
    runner.open()
    step = container(as_process_1=True, install="echo installing > /dev/stderr")
    assert (step.code, step.rung("tests")["summary"]) == (0, "5 passed")


def test_the_version_of_setup_python_is_asked_for(container, runner, repo):
    repo.propose({"notes.txt": ""}, settings(keep=["tests"]))
    runner.open()
    step = container(env={"pythonLocation": "/opt/hostedtoolcache/Python/3.9.23/x64"})
    assert "finding Python 3.9 failed" in step.log  # the stand-in runner lets uv download none


def test_a_test_that_is_refused_on_localhost_is_told_of_the_services_name(container, runner, repo):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        connects = f"\n\ndef test_db():\n    import socket\n\n    socket.create_connection(('localhost', {closed.getsockname()[1]}))\n"
        repo.propose({TESTS: append(connects)}, settings(keep=["tests"]))
        runner.open()
        step = container(env={"RUNNER_ENVIRONMENT": "github-hosted"})
    assert (step.code, "use the service's name" in step.summary) == (1, True)


def test_a_file_for_production_is_not_installed_beside_the_local_one(container, runner, repo):
    files = {"base": "humanize", "local": "-r base.txt\npytest", "production": "-r base.txt\npsycopg[c]"}
    base = {f"requirements/{name}.txt": text for name, text in files.items()}
    repo.propose({"notes.txt": ""}, {**base, **settings(keep=["tests"])})
    runner.open()
    assert container().code == 0
