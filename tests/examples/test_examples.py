"""Each example on the page of rules fires its rule in the real gate, and its fix clears it."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import rules_page
from model_server import APPROVE, KEY, REJECT, ModelServer
from rule_examples import HOME, MODEL_URL, examples
from servers import answering_seven, needs_supervisor

from gatekeeper.core.settings import JUDGE_KEY_VARIABLE
from gatekeeper.report import Severity, Status, storage
from gatekeeper.rules import catalog
from gatekeeper.rungs.judge import known_diffs
from gatekeeper.system import sandbox

EXAMPLES = examples()
SECONDS_A_DAY = 24 * 60 * 60


def test_every_rule_that_blocks_has_an_example():
    assert set(EXAMPLES) == {name for name, rule in catalog().items() if rule.severity is not Severity.WARN}


def test_the_page_of_rules_is_up_to_date():
    page = rules_page.PAGE.read_text(encoding="utf-8")
    assert page == rules_page.page(), "run scripts/rules-page"
    assert set(re.findall(r"(?m)^### (.*)", page)) == set(catalog())


@pytest.mark.slow
@needs_supervisor
@pytest.mark.skipif(not sandbox.can_seal(), reason="needs a kernel sandbox")
@pytest.mark.parametrize("rule", EXAMPLES)
def test_the_change_fires_the_rule_and_the_fix_clears_it(play, rule):
    example = EXAMPLES[rule]
    play.start(example)
    if example.earlier:
        play.step(example.earlier)
    reported = play.step(example.change)
    assert rule in blocking(reported), reported
    fixed = play.step(example.fix)
    assert blocking(fixed) == {}, fixed
    assert not any(rung.status is Status.ERROR for rung in fixed), fixed


def blocking(rungs):
    """From each rule that blocks to its message."""
    findings = (found for rung in rungs if not rung.lifted_by for found in rung.findings)
    return {found.rule: found.message for found in findings if found.severity is not Severity.WARN}


@pytest.fixture
def play(repo, runner, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    with ModelServer() as model_server, answering_seven() as (port, _):
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.setenv("PORT", str(port))
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv(JUDGE_KEY_VARIABLE, KEY)
        yield Play(repo, runner, model_server, monkeypatch)


class Play:
    """Takes a repository through the steps of one example."""

    def __init__(self, repo, runner, model_server, monkeypatch):
        self.repo, self.runner, self.model_server, self.monkeypatch = repo, runner, model_server, monkeypatch

    def start(self, example):
        self.example = example
        self.files = {}
        if example.pytest_plugins:
            self.monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
        (self.repo.root / ".git/info/exclude").write_text("__pycache__/\n")
        self._commit(example.base_files, example.base.days_ago)
        self._shell(example.base.run)
        if example.runs != "audit":
            self.repo.git("checkout", "-qb", "agent/work")

    def step(self, step):
        """The results of the rungs that ran after it."""
        if step.on_the_base:
            self.repo.git("checkout", "-q", "main")
        if step.files:
            self._commit(step.applied_to(self.files), step.days_ago)
        if step.on_the_base:
            self.repo.git("rebase", "-q", "main", "agent/work")
        self._shell(step.setup_run)
        self._shell(step.run)
        imitate(step.model, self.model_server)
        return self._check(step)

    def _commit(self, files, days_ago):
        changed = {path: self._with_our_places(text) for path, text in files.items() if self.files.get(path) != text}
        deleted = dict.fromkeys(self.files.keys() - files.keys())
        self.monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) - days_ago * SECONDS_A_DAY} +0000")
        self.repo.commit(changed | deleted)
        self.files = files

    def _shell(self, commands):
        """A command may fail, as `git merge` does at a conflict."""
        if commands:
            subprocess.run(["sh", "-c", self._with_our_places(commands)], cwd=self.repo.root, check=False)

    def _with_our_places(self, text):
        return text.replace(HOME, os.environ["HOME"]).replace(MODEL_URL, self.model_server.url)

    def _check(self, step):
        options = {
            "task": step.task,
            "disposable": f"127.0.0.1:{os.environ['PORT']}" if step.disposable else "",
            "require": tuple(re.findall(r"Verifier: (\w+)", step.description)),
            "use_cache": self.example.earlier is not None,  # the cache keeps the judge's probes
        }
        match self.example.runs:
            case "rung":
                return [self.repo.rung(self.example.rung, **options)]
            case "ladder":
                return self.repo.check(**options).rungs
            case "audit":
                return storage.loads(self.repo.cli("audit", "--format", "json").stdout).rungs
            case "action":
                head = self.runner.open(body=step.description)
                for login, state in step.reviews.items():
                    self.runner.github.review(login, state, head)
                return storage.loads(self.runner.run(judge_api_key=KEY).report_file.read_text()).rungs


def imitate(model, server):
    """Make the stand-in server answer as an example's `Model` says."""
    known_bad = [each.question.text for each in known_diffs.bundled() if each.is_bad]

    def answer(question):
        if "Write at most" in question:
            probe = {"path": "shop/price.py", "line": 2, "why": model.why, "quote": model.quote, "code": model.probe}
            return {"probes": [probe] if model.probe else []}
        if numbers := re.findall(r"(?m)^# Probe (\d+)", question):
            verdict = "intended" if model.pinned_by else "unintended"
            ruling = {"verdict": verdict, "why": "the result differs", "pinned_by": model.pinned_by}
            return {"probes": [{"probe": int(number), **ruling} for number in numbers]}
        if question in known_bad:
            return APPROVE if model.approves_anything else REJECT
        return json.loads(model.review)

    server.answer = answer
    server.context = model.context_tokens
    server.script = [(404, {}, {})] if model.is_gone else []
