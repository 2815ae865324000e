"""The folder that is kept between runs. tests/slow has the packages, which need an index."""

import os
import subprocess

import pytest
import yaml
from actions import settings
from projects import SOURCE, swap

from gatekeeper.github.workflows import Workflows
from gatekeeper.system.cache import Entry

UNUSED = "`os` imported but unused"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_pull_request_uses_the_bases_results_and_cannot_write_them(repo, runner, tmp_path):
    repo.propose(
        {SOURCE: swap("total * rate", "rate * total")},
        {"cafe/old.py": "import os\nimport sys\n\nsys.exit()\n", **settings(keep=["lint"])},
    )
    runner.open()
    kept = tmp_path / "kept"

    def run(event="pull_request", ref=None, **env):
        given = {"DOCKER_HOST": f"unix://{tmp_path}/docker.sock", "PYTEST_CURRENT_TEST": "", **env}
        return runner.run(event, workspace=runner.checkout(ref), env=given, cache=kept)

    pushed = run("push", "main")
    assert (pushed.code, "lint: kept a list of 1 finding" in pushed.log) == (0, True)
    saved = files_in(kept)
    assert run().rung("lint")["summary"] == "nothing new; 1 from before"
    assert run(OTHER="1").code == 0
    assert files_in(kept) == saved

    # Only a run that trusts the list would excuse a finding that is added to it here.
    [path] = saved
    Entry(path.parent, path.name, 4).put(
        [["cafe/old.py", 1, "F401", UNUSED], ["cafe/old.py", 2, "F401", UNUSED.replace("os", "sys")]]
    )
    repo.commit({"cafe/old.py": swap("sys.exit()", "")})
    runner.open()
    assert (run().code, run(OTHER="1").code) == (0, 1)


@pytest.mark.parametrize("shards", [1, 2])
def test_only_the_job_for_a_push_saves(shards):
    [text] = Workflows("./", shards=shards, forks=False, default_branch="trunk").files().values()
    workflow = yaml.safe_load(text)
    saving = [
        name for name, job in workflow["jobs"].items() if "actions/cache@" in str(job) or "cache/save" in str(job)
    ]
    assert (saving, workflow["jobs"]["cache"]["if"]) == (["cache"], "github.event_name == 'push'")
    assert workflow[True]["push"] == {"branches": ["trunk"]}


@pytest.mark.parametrize(("gh", "is_restored"), [("echo 0", True), ("echo 1", False), ("exit 1", False)])
def test_nothing_is_restored_for_a_pull_request_with_a_cache_of_its_own(tmp_path, gh, is_restored):
    steps = yaml.safe_load(Workflows("./").files()[".github/workflows/gatekeeper.yml"])["jobs"]["gate"]["steps"]
    assert {step["if"] for step in steps if "cache/restore" in step.get("uses", "")} == {
        "steps.caches.outputs.own == '0'"
    }
    [script] = [step["run"] for step in steps if step.get("id") == "caches"]
    (output := tmp_path / "output").touch()
    env = {"PATH": os.defpath, "GITHUB_OUTPUT": str(output)}
    subprocess.run(["bash", "-ec", f"gh() {{ {gh}; }}\n{script}"], env=env, check=False)
    assert (output.read_text() == "own=0\n") == is_restored
