"""gatekeeper init, and the files that describe the action."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from gatekeeper.cli.init import command
from gatekeeper.core.settings import Config, StaticCheck
from gatekeeper.errors import UsageError
from gatekeeper.github import inputs
from gatekeeper.github.workflows import Workflows
from gatekeeper.repo import settings_file

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
GATE = ".github/workflows/gatekeeper.yml"
ONLY_CRASHES = Config(lint=StaticCheck(block="crashes"), mypy=StaticCheck(block="crashes"))


@pytest.fixture
def init(repo, monkeypatch):
    def run(*args, folder="."):
        monkeypatch.chdir(repo.root / folder)
        return CliRunner().invoke(command, args, catch_exceptions=False).output

    return run


def workflow(repo, name=GATE):
    return yaml.safe_load((repo.root / name).read_text())


def settings(repo):
    return settings_file.parse((repo.root / "gatekeeper.toml").read_bytes(), "gatekeeper.toml")


def test_init_without_a_terminal_writes_the_gate_and_makes_its_offers(repo, init):
    said = init()
    gate = workflow(repo)
    triggers = gate[True]  # YAML reads `on` as true
    assert {"pull_request_review", "merge_group"} < set(triggers)
    assert "ready_for_review" in triggers["pull_request"]["types"]
    writes = [name for name, level in gate["jobs"]["gate"]["permissions"].items() if level == "write"]
    assert (gate["permissions"], writes) == ({}, ["pull-requests", "statuses"])
    assert workflow(repo, ".github/workflows/gatekeeper-forks.yml")[True]["workflow_run"]["workflows"] == [gate["name"]]
    assert settings(repo) == ONLY_CRASHES
    assert all(words in said for words in ("status check `gatekeeper`", "--all-branches", "--audit"))
    assert "`gatekeeper doctor`" in said.splitlines()[-1]


def test_an_offer_can_be_taken_up_later(repo, init):
    init("--report-only")
    assert f"{GATE} is up to date" in init("--all-branches", "--audit", "--hook", "--agents-md")
    assert settings(repo) == replace(ONLY_CRASHES, branches=("**",), report_only=True)
    assert "schedule" in workflow(repo, ".github/workflows/gatekeeper-audit.yml")[True]
    assert "gatekeeper hook" in (repo.root / ".claude/settings.json").read_text()
    assert "gatekeeper check" in (repo.root / "AGENTS.md").read_text()


def ci(*steps):
    text = "on: pull_request\njobs:\n  lint:\n    runs-on: ubuntu-latest\n    steps:\n"
    return {".github/workflows/ci.yml": text + "".join(f"      - {{{step}}}\n" for step in steps)}


def pre_commit(hook):
    return {".pre-commit-config.yaml": f"repos:\n  - repo: x\n    hooks:\n      - id: {hook}\n"}


MAKE = {"Makefile": "lint:\n\truff check cafe\n", "cafe/__init__.py": ""}


@pytest.mark.parametrize(
    ("files", "lint", "mypy", "reason"),
    [
        (ci("run: uv run ruff check .", "run: uv run ty check"), "all", "all", ""),
        (ci("uses: astral-sh/ruff-action@v3", "run: pip install mypy"), "all", "crashes", "task runs a type checker"),
        (ci("run: ruff format --check", "run: mypy, continue-on-error: true"), "crashes", "crashes", "ignores its"),
        (pre_commit("ruff"), "all", "crashes", ""),
        (pre_commit("ruff-format"), "crashes", "crashes", "task runs ruff"),
        ({**MAKE, "scratch.py": "import os\n"}, "all", "crashes", ""),
        ({**MAKE, "cafe/a.py": "import os\n"}, "crashes", "crashes", "Only Makefile runs ruff, which has 1 finding"),
        ({"pyproject.toml": "[tool.ruff]\n[tool.mypy]\n"}, "crashes", "crashes", ""),
    ],
)
def test_a_tool_that_the_project_does_not_enforce_blocks_only_crashes(repo, init, files, lint, mypy, reason):
    repo.write(files)
    init()
    assert (settings(repo).lint.block, settings(repo).mypy.block) == (lint, mypy)
    assert reason in (repo.root / "gatekeeper.toml").read_text()


def test_a_users_files_are_kept(repo, init):
    repo.write({GATE: "name: Mine\n", "gatekeeper.toml": "# mine\n"})
    said = init("--all-branches")
    assert workflow(repo) == {"name": "Mine"}
    assert "--force replaces it" in said
    assert 'add `branches = ["**"]`' in said
    assert f"replaced {GATE}" in init("--force")
    assert (repo.root / "gatekeeper.toml").read_text() == "# mine\n"


def test_settings_in_pyproject_are_not_hidden_by_a_new_file(repo, init):
    repo.write({"pyproject.toml": "[tool.gatekeeper.tests]\nworkers = 2\n"})
    init()
    assert not (repo.root / "gatekeeper.toml").exists()


def test_a_monorepos_project_with_shards(repo, init):
    repo.write({"services/my api/pyproject.toml": ""})
    said = init("--shards", "3", "--no-forks", "--action", "docker://images.invalid/gk:1", folder="services/my api")
    [file] = (repo.root / ".github/workflows").iterdir()
    jobs = workflow(repo, file)["jobs"]
    assert jobs["check"]["strategy"]["matrix"]["shard"] == [1, 2, 3]
    assert "write" not in jobs["check"]["permissions"].values()
    given = jobs["publish"]["steps"][-1]["with"]
    assert (given["working-directory"], given["token"]) == ("services/my api", "${{ github.token }}")
    assert "`gatekeeper/services/my api`" in said


def test_an_action_that_is_no_reference_is_refused(init):
    with pytest.raises(UsageError, match="--action must be"):
        init("--action", "a/b@c\nrun: x")


def test_this_repository_uses_the_workflows_that_init_writes():
    for name, text in Workflows("./", audit=True).files().items():
        assert (ROOT / name).read_text() == text


def test_the_actions_inputs_and_outputs_match_the_code_and_the_docs():
    def documented(heading):
        section = (ROOT / "docs/github.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
        return re.findall(r"(?m)^\| `([\w-]+)` \|", section)

    assert (
        sorted(ACTION["inputs"]) == sorted(("token", "judge-api-key", *inputs.OPTIONS)) == sorted(documented("Inputs"))
    )
    assert sorted(ACTION["outputs"]) == sorted(documented("Outputs"))


def test_the_runner_action_has_the_same_inputs_and_outputs_and_passes_each_on():
    runner = yaml.safe_load((ROOT / "runner/action.yml").read_text())
    assert (runner["inputs"], runner["outputs"].keys()) == (ACTION["inputs"], ACTION["outputs"].keys())
    [gate] = (step for step in runner["runs"]["steps"] if step.get("id") == "gate")
    for name in ACTION["inputs"]:
        assert gate["env"][f"INPUT_{name.upper().replace('-', '_')}"] == f"${{{{ inputs.{name} }}}}"
    assert all(each["value"] == f"${{{{ steps.gate.outputs.{name} }}}}" for name, each in runner["outputs"].items())


@pytest.mark.parametrize(
    ("step", "options", "uses"),
    [
        ("run: npm ci", [], "a/b/runner@v1"),
        ("run: npm ci", ["--container"], "a/b@v1"),
        ("run: pip install .", ["--runner"], "a/b/runner@v1"),
    ],
)
def test_the_place_is_chosen_from_a_workflow_that_need_not_be_committed(repo, init, step, options, uses):
    repo.write(ci(step, "run: pytest"))
    assert "The gate runs" in init("--action", "a/b@v1", *options)
    assert [step["uses"] for step in workflow(repo)["jobs"]["check"]["steps"] if step.get("id") == "gate"] == [uses]


def test_an_image_cannot_run_on_the_runner(init):
    with pytest.raises(UsageError, match="--runner needs the action's repository"):
        init("--runner", "--action", "docker://images.invalid/gk:1")


def test_a_second_run_keeps_the_action_that_the_first_was_given(repo, init):
    init("--action", "a/b@v1")
    assert f"{GATE} is up to date" in init("--force")


def test_a_judge_with_probes_is_offered_added_and_kept(repo):
    repo.commit({"app.py": "A = 1\n"})
    workflow, settings = repo.root / ".github/workflows/gatekeeper.yml", repo.root / "gatekeeper.toml"
    assert "--judge" in repo.cli("init").stdout
    assert "judge-api-key" not in workflow.read_text()
    assert "GATEKEEPER_JUDGE_API_KEY" in repo.cli("init", "--judge", "anthropic:some-model", "--force").stdout
    assert "kept the judge's settings" in repo.cli("init", "--judge", "openai:other").stdout
    repo.cli("init", "--force", "--auto")
    assert "judge-api-key: ${{ secrets.GATEKEEPER_JUDGE_API_KEY }}" in workflow.read_text()
    written = tomllib.loads(settings.read_text())
    assert (written["judge"], written["human"]) == (
        {"provider": "anthropic", "model": "some-model", "probes": 10},
        {"mode": "auto"},
    )
    assert "anthropic:MODEL" in repo.cli("init", "--judge", 'x"y').stderr
