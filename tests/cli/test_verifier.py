"""The commands, the API, the guide and the examples, used as their reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from variations import slow_except
from verifier_samples import EIGHT, GUARDING, HEADER, NO_TABS, PROGRAM, SCORE, UNPROVEN, fired, moved

import gatekeeper
from gatekeeper.engine import standalone
from gatekeeper.rungs.context import Options
from gatekeeper.rungs.verifiers import scaffold

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_guide_goes_from_a_bug_to_its_fix(tmp_path):
    guide = (ROOT / "docs/first-verifier.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL))
    script = re.sub(r"(?m)^! (.*)", r'code=0; \1 || code=$?; [ "$code" = 1 ]', script)
    (tmp_path / "empty").mkdir()
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # our own plugins only slow the small suite down
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path / "empty", env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for shown in re.findall(r"```text\n(.*?)```", guide, re.DOTALL):
        for line in shown.splitlines():
            assert line.strip().removesuffix("...") in done.stdout + done.stderr
    assert "gatekeeper verifier done escape" in done.stdout
    assert re.search(r"escape +test .* pending since [0-9a-f]{7} ", done.stdout)


@pytest.mark.slow
def test_the_prompt_waits_until_the_verifier_is_proven_or_pending(repo):
    refused = repo.write({**SCORE, "score.txt": "0.5\n", **GUARDING}).cli("verifier", "prompt", "score")
    assert (refused.returncode, refused.stdout, "add `pending = true`" in refused.stderr) == (1, "", True)
    given = repo.cli("verifier", "prompt", "list")
    assert (given.returncode, "at most 3 items" in given.stdout) == (0, True)
    assert "gatekeeper verifier run list PATH" in given.stdout


EXAMPLES = sorted(folder.name for folder in (ROOT / "examples").iterdir() if folder.is_dir())


@pytest.mark.parametrize("name", slow_except(["approved", "routes"], among=EXAMPLES))
def test_each_example_is_proven_without_a_warning(repo, name):
    shutil.copytree(ROOT / "examples" / name, repo.root, dirs_exist_ok=True)
    with standalone.open_standalone(Options(repo.root, use_cache=False)) as context:
        [proof] = context.verifiers.prover.proofs_of(context.verifiers.sides.head.values())
    assert proof.rejections
    assert proof.findings == ()


@pytest.mark.slow
def test_the_example_loop_stops_at_a_pass_or_after_its_turns(repo):
    shutil.copytree(ROOT / "examples/summaries", repo.root, dirs_exist_ok=True)
    done = subprocess.run([sys.executable, "loop.py"], cwd=repo.root, capture_output=True, text=True, check=True)
    assert re.findall(r"turn \d: (\w+)", done.stdout) == ["fail", "fail", "pass"]
    done = subprocess.run([sys.executable, "loop.py", "1"], cwd=repo.root, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "turn 1: fail 7 bullets; keep at most 5\n")


def test_every_kind_is_made_red_but_not_broken(repo):
    repo.propose({}, project={})
    for kind in scaffold.KINDS:
        scaffold.create(repo.root, scaffold.draft("verifiers", scaffold.Request(kind, kind)))
    result = repo.rung("verifiers")
    assert result.summary.startswith("5 of 5 unproven")
    assert fired(result) == ["crashed", "no-bad-case", "no-good-case", "no-reference"]


@pytest.mark.slow
def test_new_adopts_a_script_and_overwrites_nothing(repo):
    repo.write(NO_TABS)
    assert re.search(r"scripts/check_tabs\.sh +script .* unproven", repo.cli("verifier", "list").stdout)
    assert repo.cli("verifier", "new", "tabs", "--command", "scripts/check_tabs.sh").returncode == 0
    repo.write({"verifiers/tabs/bad/tab/notes/b.md": b"a\tb\n"})
    again = repo.cli("verifier", "new", "tabs")
    assert (again.returncode, "is there already" in again.stderr) == (2, True)
    [_, row] = repo.cli("verifier", "list").stdout.splitlines()
    assert re.fullmatch(r"tabs +rule +1 good, 1 bad +the repository +proven", row)


@pytest.mark.parametrize("name", ["../up", "_helper", "a b", ""])
def test_new_refuses_a_name_that_would_not_be_a_verifier(name):
    with pytest.raises(gatekeeper.UsageError, match="cannot name a verifier"):
        scaffold.draft("verifiers", scaffold.Request(name, "rule"))


def test_run_exits_with_the_answer(repo):
    repo.write(
        {**GUARDING, "long.txt": EIGHT, **moved({**UNPROVEN, PROGRAM: HEADER + "1 / 0"}, "list/", "odd/")} | GUARDING
    )
    rejected = repo.cli("verifier", "run", "list", "long.txt")
    assert (rejected.returncode, rejected.stdout) == (1, "rejected: long.txt\n  8 items\n")
    assert repo.cli("verifier", "run", "odd", "long.txt").returncode == 3


def test_verify_gives_the_verdict_and_its_reasons(repo, tmp_path):
    repo.write({**GUARDING, **SCORE})
    (tmp_path / "outside.txt").write_text(EIGHT)
    result = gatekeeper.verify("list", tmp_path / "outside.txt", directory=repo.root)
    assert (result.verdict, result.reasons, bool(result)) == ("fail", ("8 items",), False)
    assert gatekeeper.verify("list", "lists/monday.txt", directory=repo.root).passed
    assert gatekeeper.verify("score", directory=repo.root).passed
    for name, path, says in (("lsit", None, "did you mean 'list'"), ("list", "gone.txt", "not a file")):
        with pytest.raises(gatekeeper.UsageError, match=says):
            gatekeeper.verify(name, path, directory=repo.root)


def test_check_gives_the_verdict_and_its_reasons(repo):
    repo.propose({"lists/long.txt": EIGHT}, project={**GUARDING, "gatekeeper.toml": "[lint]\nenabled = false\n"})
    result = gatekeeper.check(repo.root, base="main", up_to="verifiers")
    assert result.verdict is gatekeeper.Verdict.FAIL
    assert "8 items" in result.feedback
    assert result.report.rung("verifiers").status == "fail"


def test_importing_gatekeeper_loads_nothing_else():
    code = "import sys, gatekeeper; print([name for name in sys.modules if name.startswith('gatekeeper.')])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.slow
def test_the_prompt_lists_every_failing_test_whole(repo):
    names = [f"test_the_total_of_a_bill_with_{kind}_is_rounded_to_cents" for kind in ("a_tip", "tax", "a_discount")]
    tests = "import warnings\n\nwarnings.warn('old', DeprecationWarning)\n"
    tests += "".join(f"\n\ndef {name}():\n    assert 1 == 2, 'not done yet'\n" for name in names)
    settings = 'command = "python -m pytest tests/test_goal.py"\npending = true\n'
    files = {
        "tests/test_goal.py": tests,
        "verifiers/goal/verifier.toml": settings,
        "verifiers/goal/reference.md": "Round.\n",
    }
    prompt = repo.propose(files).cli("verifier", "prompt", "goal").stdout
    assert all(f"tests/test_goal.py::{name} - AssertionError: not done yet\n" in prompt for name in names)
    assert "Deprecation" not in repo.cli("verifier", "run", "goal").stdout
