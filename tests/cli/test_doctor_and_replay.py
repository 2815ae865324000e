import json
import signal
import subprocess
import sys
import tomllib

import pytest
from projects import SOURCE, TESTS, append, swap

NO_MYPY = {"gatekeeper.toml": "[mypy]\nenabled = false\n"}


def test_doctor_shows_each_rung_saying_no(repo):
    done = repo.propose({}).cli("doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines() if "  ok  " in line] == [
        "lint",
        "mypy",
        "tests",
        "smoke",
        "proof",
    ]
    assert "none yet; `gatekeeper init` writes one" in done.stdout


@pytest.mark.slow
def test_doctor_names_the_rungs_that_cannot_say_no(repo):
    blind = {
        "pyproject.toml": swap('["E", "F"]', "[]"),
        TESTS: "from cafe.bill import tip\ndef test_it():\n    tip(1, 1)\n",
    }
    done = repo.propose({}, {**NO_MYPY, **blind}).cli("doctor")
    assert (done.returncode, done.stdout.count("fix: ")) == (1, 2)
    assert "Not ready: lint, proof cannot say no here" in done.stdout


@pytest.mark.slow
def test_replay_reports_each_merged_commit_by_rule_and_changes_nothing(repo, tmp_path):
    outside = f"\n\ndef test_writes():\n    open({str(tmp_path / 'written')!r}, 'w').close()\n"
    repo.propose({SOURCE: swap("total * rate", "rate * total")}, NO_MYPY)
    bad = repo.commit({SOURCE: swap("// 100", "// 10")}, "Fix\n\nCo-authored-by: Claude <noreply@anthropic.com>")
    repo.write({TESTS: append(outside)})
    done = repo.cli("replay", "--last", "2")
    assert done.returncode == 0, done.stderr
    assert f"{bad[:9]} fail  Fix\n    tests/failed: " in done.stdout
    assert "2 commits: 1 fail, 1 pass" in done.stdout
    assert "      1  fail      tests/failed" in done.stdout
    reports = json.loads(repo.cli("replay", "--agents-only", "--format", "json").stdout)
    assert [report["head"] for report in reports] == [bad]
    assert (repo.git("status", "--porcelain"), (tmp_path / "written").exists()) == (f"M {TESTS}", False)


def test_replay_refuses_an_unknown_commit(repo):
    done = repo.propose({}).cli("replay", "nowhere")
    assert (done.returncode, done.stderr) == (2, "gatekeeper: unknown commit or range 'nowhere'\n")


@pytest.mark.slow
def test_doctor_blames_its_own_arguments_for_a_test_that_they_leave_out(repo):
    ours = repo.propose({"gatekeeper.toml": 'mypy.enabled = false\ntests.args = ["-k", "tip"]\n'}).git("rev-parse", "@")
    repo.commit({"pyproject.toml": append("\n[tool.pytest.ini_options]\nxfail_strict = true\n")})
    said = repo.cli("doctor").stdout
    assert "because tests.args has `-k tip`" in said
    assert (ours[:7] in said, "in gatekeeper.toml" in said, "pyproject.toml" in said) == (True, True, False)


@pytest.mark.slow
def test_doctor_finds_the_one_test_that_can_say_no(repo):
    idle = "".join(f"def test_{number}():\n    tip(1, 1)\n" for number in range(20))
    real = "def test_real():\n    time.sleep(0.01)\n    assert tip(340, 15) == 51\n"
    repo.propose({}, {**NO_MYPY, TESTS: f"import time\nfrom cafe.bill import tip\n{idle}{real}"})
    assert f"proof  ok      {TESTS}::test_real caught" in repo.cli("doctor").stdout


@pytest.mark.slow
def test_suggested_settings_lift_every_block_but_failing_tests(repo):
    repo.propose({"cafe/a.py": "import os\n"}, {"gatekeeper.toml": 'mypy.enabled = false\ntests.args = ["-x"]\n'})
    untidy = repo.git("rev-parse", "HEAD")
    broken = repo.commit({SOURCE: swap("// 100", "// 10"), "cafe/b.py": "import os\n"})
    chosen = ("--last", "2", "--up-to", "tests")
    assert "--suggest` would lift 1 of the 2 blocks" in repo.cli("replay", *chosen).stdout
    done = repo.cli("replay", *chosen, "--suggest")
    wanted = {"lint": {"block": "crashes"}, "mypy": {"enabled": False}, "tests": {"args": ["-x"]}}
    assert (tomllib.loads(done.stdout), f"{untidy[:9]} fail" in done.stderr) == (wanted, True)
    assert f"#   {untidy[:9]} cafe/a.py: F401" in done.stdout
    assert f"#   {broken[:9]} tests/failed" in done.stdout
    (suggested := repo.root.parent / "suggested.toml").write_text(done.stdout)
    assert "2 commits: 1 fail, 1 pass" in repo.cli("replay", *chosen, "--config", suggested).stdout


@pytest.mark.slow
def test_a_rule_is_lowered_only_if_the_narrower_setting_is_not_enough(repo):
    repo.propose({"cafe/a.py": "import os\n"})
    crash = repo.commit({"cafe/b.py": "def total():\n    return totl\n"}, "Add\x1b\n[severity]")
    suggested = repo.cli("replay", "--last", "2", "--up-to", "lint", "--suggest").stdout
    assert tomllib.loads(suggested) == {"severity": {"lint/new": "warn"}}
    assert f"Code that raises was merged in {crash[:9]}" in suggested


@pytest.mark.slow
def test_an_interrupted_replay_prints_the_reports_that_it_has(repo):
    repo.propose({TESTS: append("\n\ndef test_slow():\n    import time\n\n    time.sleep(60)\n")}, NO_MYPY)
    newest = repo.commit({"cafe/a.py": "import os\n"})
    command = [sys.executable, "-m", "gatekeeper", "replay", "--format", "json"]
    with subprocess.Popen(command, cwd=repo.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as replay:
        assert replay.stderr.readline().startswith(f"{newest[:9]} fail")
        replay.send_signal(signal.SIGINT)
        output, _ = replay.communicate()
    assert (replay.returncode, [report["head"] for report in json.loads(output)]) == (130, [newest])
