"""`gatekeeper check` as a whole: the climb, the policy, bad input, and what it leaves behind."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from projects import BUG, CAFE, SOURCE, TESTS, append, rules, swap
from variations import slow

from gatekeeper.report import LADDER

UNUSED = {"cafe/new.py": "import os\n"}
QUICK = "[mypy]\nenabled = false\n"
NO_MYPY = {"gatekeeper.toml": QUICK}


def statuses(report):
    return {rung.name: rung.status.value for rung in report.rungs}


def test_json_is_the_report_alone_and_a_failure_stops_the_climb(repo):
    done = repo.propose({**UNUSED, **BUG}).cli("check", "--format", "json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["schema"], report["verdict"]) == (1, 1, "fail")
    assert (report["base"], report["head"]) == (repo.git("rev-parse", "main"), repo.git("rev-parse", "HEAD"))
    assert [rung["name"] for rung in report["rungs"]] == list(LADDER)
    assert [rung["status"] for rung in report["rungs"]] == ["pass", "fail", *["not-run"] * (len(LADDER) - 2)]
    assert report["rungs"][1]["findings"][0].keys() >= {"rule", "severity", "path", "line", "message", "fix"}


def test_keep_going_and_up_to_choose_how_far_to_climb(repo):
    repo.propose({**UNUSED, **BUG}, NO_MYPY)
    assert statuses(repo.check(keep_going=True))["tests"] == "fail"
    assert repo.check(up_to="compile").verdict == "pass"


def test_uncommitted_and_untracked_files_are_judged_and_the_repository_is_left_as_it_was(repo):
    repo.propose({}).write({**UNUSED, SOURCE: append("import sys\n"), "env/pyvenv.cfg": "", "env/lib.py": "import x\n"})
    repo.git("update-index", "--assume-unchanged", SOURCE)

    def state():
        return {path: path.read_bytes() for path in repo.root.rglob("*") if path.is_file()}

    before = state()
    assert {found.path for found in repo.check(up_to="lint").findings} == {"cafe/new.py", SOURCE}
    assert state() == before


def test_a_repository_with_no_commit_is_judged_against_nothing(repo):
    assert rules(repo.write({**CAFE, **UNUSED}).check(base=None, up_to="lint")) == ["lint/new"]


def test_a_project_in_a_monorepo_is_judged_alone_with_paths_from_the_root(repo):
    project = {f"apps/cafe/{name}": text for name, text in (CAFE | NO_MYPY).items()}
    repo.propose({f"apps/cafe/{SOURCE}": BUG[SOURCE], "apps/other/x.py": "import os\n"}, project=project)
    [found] = repo.check(directory=repo.root / "apps/cafe/tests").findings
    assert (found.rule, found.path) == ("tests/failed", f"apps/cafe/{TESTS}")


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ('[human]\nmdoe = "off"\n', "unknown key 'human.mdoe'; did you mean 'mode'?"),
        ("self_approval = true\n", "unknown key 'self_approval'; it belongs under [human]"),
        ('[tests]\ntimeout = "5"\n', "'tests.timeout' must be a number"),
        ("[tests]\nworkers = 0\n", "'tests.workers' must be above 0"),
        ('[severity]\n"lint/neww" = "off"\n', "did you mean 'lint/new'?"),
        ('branches = "agent/**"\n', "'branches' must be a list"),
        ("[tests\n", "not valid TOML"),
    ],
)
def test_a_broken_setting_gets_one_line_with_the_file_the_key_and_the_fix(repo, settings, says):
    done = repo.propose({}, {"gatekeeper.toml": settings}).cli("check")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert done.stderr.startswith("gatekeeper: gatekeeper.toml: ")
    assert says in done.stderr


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--base", "nope"], "unknown ref 'nope'"),
        (["--python", "/no/python"], "/no/python"),
        (["--shard", "3/2"], "I/N"),
    ],
)
def test_bad_usage_exits_with_2(repo, flags, says):
    done = repo.propose(UNUSED).cli("check", *flags)
    assert (done.returncode, says in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_outside_a_repository_it_says_so(repo, tmp_path):
    done = repo.cli("check", cwd=tmp_path, env={**os.environ, "GIT_CEILING_DIRECTORIES": str(tmp_path.parent)})
    assert (done.returncode, "not in a git repository" in done.stderr) == (2, True)


def test_settings_in_pyproject_can_change_a_severity(repo):
    base = {"pyproject.toml": append('\n[tool.gatekeeper.severity]\n"lint/new" = "warn"\n')}
    report = repo.propose(UNUSED, base).check(up_to="lint")
    assert (report.verdict, [found.severity for found in report.findings]) == ("pass", ["warn"])


def test_a_change_that_passes_only_under_its_own_settings_is_a_hold_that_says_so(repo):
    off = (
        QUICK + '[lint]\nenabled = false\n[integrity]\nenabled = false\n[severity]\n"integrity/gate-changed" = "off"\n'
    )
    report = repo.propose({**UNUSED, "gatekeeper.toml": off}, NO_MYPY).check()
    assert (report.verdict, rules(report)) == ("hold", ["integrity/gate-changed"])
    assert "stopped at lint" in report.findings[0].message


def test_a_change_that_fails_under_both_settings_fails(repo):
    head = {**UNUSED, "gatekeeper.toml": QUICK + "[tests]\ntimeout = 99\n"}
    assert repo.propose(head, NO_MYPY).check().verdict == "fail"


def test_broken_settings_can_be_mended_with_an_approval_but_not_merged(repo):
    repo.propose({"gatekeeper.toml": QUICK}, {"gatekeeper.toml": "[mpyy]\n"})
    assert repo.check().verdict == "hold"
    repo.write({"gatekeeper.toml": "[mpyy]\n"})
    assert rules(repo.check(base="agent/work")) == ["integrity/broken-settings"]


def test_a_comment_in_the_settings_is_no_change_of_settings(repo):
    assert repo.propose({"gatekeeper.toml": QUICK + "# too slow\n"}, NO_MYPY).check().verdict == "pass"


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs /proc")
@pytest.mark.parametrize("number", [signal.SIGINT, slow(signal.SIGTERM), signal.SIGKILL])
def test_an_interruption_leaves_no_process_and_no_folder(repo, tmp_path, number):
    pids, temp = tmp_path / "pids", tmp_path / "temp"
    temp.mkdir()
    stubborn = f"""import os, subprocess, time
    child = subprocess.Popen(["sleep", "300"], start_new_session=True)
    open({str(pids)!r} + ".new", "w").write(f"{{os.getpid()}} {{child.pid}}")
    os.rename({str(pids)!r} + ".new", {str(pids)!r})
    time.sleep(300)"""
    repo.propose({}, {**NO_MYPY, TESTS: swap("assert tip(340, 15) == 51", stubborn)})
    command = [sys.executable, "-m", "gatekeeper", "check"]
    with subprocess.Popen(
        command, cwd=repo.root, env={**os.environ, "TMPDIR": str(temp)}, stderr=subprocess.PIPE
    ) as gate:
        while not pids.exists() and gate.poll() is None:
            time.sleep(0.05)
        gate.send_signal(number)
        assert (gate.wait(60), b"Traceback" in gate.stderr.read()) == (-9 if number == 9 else 130, False)

    def alive(pid):
        return Path(f"/proc/{pid}/stat").exists() and " Z " not in Path(f"/proc/{pid}/stat").read_text()

    for _ in range(400):  # a killed process takes a moment to go
        if not any(map(alive, pids.read_text().split())) and not any(temp.iterdir()):
            break
        time.sleep(0.05)
    assert (list(filter(alive, pids.read_text().split())), list(temp.iterdir())) == ([], [])
