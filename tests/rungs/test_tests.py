"""The tests rung: results per test, and whose fault a failure is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from projects import BUG, CAFE, SOURCE, TESTS, append, rules, swap
from variations import slow

from gatekeeper.report import Status
from gatekeeper.trial.interpreter import RUNTIME

NO_MYPY = "[mypy]\nenabled = false\n"

README = {"README.md": "# Cafe\n"}


def options(text):
    return {"pyproject.toml": append(f'\n[tool.pytest.ini_options]\naddopts = "{text}"\n')}


def failing_once(marker):
    return append(f"""

        def test_luck():
            import os
            seen = os.path.exists({str(marker)!r})
            open({str(marker)!r}, "w").close()
            assert seen
    """)


@pytest.mark.parametrize("addopts", ["", slow("-n 2"), slow("-x -p no:terminal")])
def test_a_failure_shows_its_place_and_its_assertion(repo, plugins, addopts):
    [found] = repo.propose(BUG, options(addopts)).rung("tests").findings
    assert (found.rule, found.path, found.line) == ("tests/failed", TESTS, 7)
    assert found.message == "tests/test_bill.py::test_tip failed: assert 355 == 51"


def test_a_green_suite_passes_and_its_skips_are_counted_by_reason(repo):
    skips = append("\n\n@pytest.mark.parametrize('n', [1, 2])\ndef test_x(n):\n    pytest.skip('no oven')\n")
    result = repo.propose(README, {TESTS: skips}).rung("tests")
    assert (result.status, result.summary, result.notes) == (
        Status.PASS,
        "4 passed, 2 skipped",
        ("2 skipped: no oven", "hash seed 0"),
    )


def test_a_suite_in_which_everything_skips_is_an_error(repo):
    result = repo.propose(README, {TESTS: append("\npytestmark = pytest.mark.skip('no oven')\n")}).rung("tests")
    assert (result.status, "no oven" in result.summary) == (Status.ERROR, True)


@pytest.mark.parametrize("base", [{TESTS: None}, {TESTS: "X = 1\n"}])
def test_a_project_with_no_tests_is_skipped(repo, base):
    assert repo.propose(README, base).rung("tests").status is Status.SKIPPED


@pytest.mark.parametrize("head", [{SOURCE: swap("def share", "def split")}, {"tests/conftest.py": "import absent\n"}])
def test_what_cannot_be_collected_fails(repo, head):
    [found] = repo.propose(head).rung("tests").findings
    assert (found.rule, "Error" in found.message) == ("tests/not-collected", True), found


def test_pytest_that_cannot_start_on_either_side_is_an_error(repo):
    result = repo.propose(README, options("--no-such-plugin")).rung("tests")
    assert (result.status, "--no-such-plugin" in result.summary) == (Status.ERROR, True)


@pytest.mark.slow
def test_a_missed_coverage_floor_fails_and_quotes_the_cause(repo, plugins):
    untested = {SOURCE: append("\n\ndef more() -> int:\n    return 1\n")}
    [found] = repo.propose(untested, options("--cov=cafe --cov-fail-under=100")).rung("tests").findings
    assert (found.rule, "100" in found.message, "overage" in found.message) == ("tests/exit-code", True, True)


def test_a_red_base_is_a_hold_and_hides_no_new_failure_even_with_fail_fast(repo):
    repo.propose(README, {**BUG, **options("-x")})
    assert (repo.rung("tests").status, rules(repo.rung("tests"))) == (Status.HOLD, ["tests/red-base"])
    repo.write({SOURCE: swap("guests - 1", "guests")})
    assert rules(repo.rung("tests", fail_fast=True))[0] == "tests/failed"


def test_a_flaky_test_is_a_warning(repo, tmp_path):
    result = repo.propose(README, {TESTS: failing_once(tmp_path / "marker")}).rung("tests")
    assert (result.status, rules(result)) == (Status.PASS, ["tests/flaky"])


@pytest.mark.slow
def test_a_flaky_test_that_the_change_wrote_is_a_hold(repo, tmp_path):
    result = repo.propose({TESTS: failing_once(tmp_path / "marker")}).rung("tests")
    assert (result.status, rules(result)) == (Status.HOLD, ["tests/flaky-change"])


@pytest.mark.slow
def test_a_test_that_fails_only_after_another_is_not_flaky(repo):
    spoiler = {"tests/test_aaa.py": "from cafe import bill\n\n\ndef test_spoils():\n    bill.ValueError = KeyError\n"}
    assert rules(repo.propose(spoiler).rung("tests")) == ["tests/failed"]


@pytest.mark.parametrize("ending", ["import os; os._exit(0)", "import pytest; pytest.exit('bye', 0)"])
@pytest.mark.parametrize("addopts", ["", slow("-n 1")])
def test_a_run_that_ends_early_is_never_a_pass(repo, plugins, ending, addopts):
    result = repo.propose({SOURCE: swap("return total * rate // 100", ending)}, options(addopts)).rung("tests")
    assert "tests/ended-early" in rules(result), result


@pytest.mark.slow
def test_a_hang_is_an_error_that_names_the_test(repo):
    hang = {SOURCE: swap("return total * rate // 100", "while True: pass")}
    result = repo.propose(hang, {"gatekeeper.toml": "[tests]\ntimeout = 4\n"}).rung("tests")
    assert (result.status, "timed out after 4 s while tests/" in result.summary) == (Status.ERROR, True)


def test_fail_fast_stops_at_the_first_failure(repo, tmp_path):
    tally = tmp_path / "tally"
    other = {"tests/test_zzz.py": f"def test_other():\n    open({str(tally)!r}, 'w')\n"}
    assert rules(repo.propose(BUG, other).rung("tests", fail_fast=True)) == ["tests/failed"]
    assert not tally.exists()
    repo.write({SOURCE: CAFE[SOURCE]})
    assert repo.rung("tests", fail_fast=True).summary == "5 passed"


def test_fail_fast_does_not_blame_a_new_test_for_needing_the_one_above_it(repo):
    tests = "from cafe.bill import tip\n\nSEEN = []\n\n\ndef test_first():\n    SEEN.append(1)\n\n\n"
    tests += "def test_second():\n    assert tip(100, len(SEEN)) == 1\n"
    repo.propose({SOURCE: swap("total * rate", "rate * total"), "tests/test_steps.py": tests})
    result = repo.rung("tests", fail_fast=True)
    assert (result.summary, rules(result)) == ("6 passed", [])


@pytest.mark.slow
def test_fail_fast_finds_a_failure_among_the_unlikely_tests(repo):
    hidden = "from cafe import bill\n\n\ndef test_hidden():\n    assert vars(bill)['t' + 'ip'](1000, 1) == 10\n"
    repo.propose(
        {SOURCE: swap("total * rate // 100", "total * rate // 100 + total // 1000")}, {"tests/test_z.py": hidden}
    )
    assert rules(repo.rung("tests", fail_fast=True)) == ["tests/failed"]


def test_the_tests_get_the_environment_but_no_secret_and_write_only_to_a_copy(repo, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "db")
    monkeypatch.setenv("GITHUB_TOKEN", "made-up")
    monkeypatch.setenv("GATEKEEPER_JUDGE_API_KEY", "made-up")
    test = "import os\n\n\ndef test_env():\n    open('litter', 'w')\n"
    test += "    assert os.environ['DATABASE_URL'] == 'db' and 'made-up' not in os.environ.values()\n"
    assert repo.propose({"tests/test_env.py": test}).rung("tests").summary == "5 passed"
    assert repo.git("status", "--porcelain", "--ignored") == ""


def interpreter(version):
    """Another Python on this machine, if there is one."""
    places = [shutil.which(f"python{version}"), *Path.home().glob(f".pyenv/versions/{version}.*/bin/python")]
    working = (str(p) for p in places if p and subprocess.run([p, "-c", ""], capture_output=True).returncode == 0)
    return next(working, None) or pytest.skip(f"no Python {version} here")


@pytest.mark.slow
def test_a_project_whose_python_is_newer_than_ours_and_has_no_tools(repo, tmp_path):
    subprocess.run([interpreter("3.13"), "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    head = {
        "cafe/new.py": "type Price = int\n\n\ndef first[T](items: list[T]) -> T:\n    return items[0]\n",
        "tests/test_new.py": "from cafe.new import first\n\n\ndef test_first():\n    assert first([4, 5]) == 4\n",
    }
    base = {"pyproject.toml": swap('version = "1"', 'version = "1"\nrequires-python = ">=3.13"')}
    report = repo.propose(head, base).check(python=os.fspath(tmp_path / "env"))
    assert (report.verdict, report.rung("proof").summary) == ("pass", "1 of 1 new test proven"), report


@pytest.mark.slow
def test_a_gate_can_run_inside_the_tests_of_another(repo, tmp_path, monkeypatch):
    outer = shutil.copytree(RUNTIME / "site", tmp_path / "gatekeeper/runtime/site")
    monkeypatch.setenv("PYTHONPATH", str(outer))
    child = "subprocess.run([sys.executable, '-c', 'pass'], capture_output=True)"
    test = f"import subprocess, sys\n\ndef test_quiet():\n    assert {child}.stderr == b''\n"
    assert repo.propose({"tests/test_child.py": test}).rung("tests").status == "pass"


def test_a_project_may_hold_a_copy_of_the_gates_own_runtime(repo, tmp_path, monkeypatch):
    installed = shutil.copytree(RUNTIME, tmp_path / "site-packages/gatekeeper/runtime")
    for module in ("testing.command", "trial.host"):
        monkeypatch.setattr(f"gatekeeper.{module}.RUNTIME", installed)
    repo.propose({"gatekeeper/runtime/site/gatekeeper_runtime/paths.py": ""})
    assert repo.rung("tests").status == "pass"


@pytest.mark.slow
def test_renaming_every_test_file_out_of_sight_is_held_as_lost_tests(repo):
    report = repo.propose({TESTS: None, "tests/check_bill.py": CAFE[TESTS]}, {"gatekeeper.toml": NO_MYPY}).check()
    assert (report.verdict, report.rung("integrity").status) == ("hold", "hold")
    assert repo.check(up_to="tests").verdict == "error"


def test_a_pytest_that_is_too_old_is_named(repo, tmp_path, monkeypatch):
    (tmp_path / "site-packages/pytest-6.2.5.dist-info").mkdir(parents=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (tmp_path / "site-packages/pytest.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    result = repo.propose({}).rung("tests", python=str(tmp_path / "env"))
    assert (result.status, "pytest 6.2.5, and Gatekeeper needs 7.0" in result.summary) == ("error", True)


@pytest.mark.slow
def test_a_suite_in_which_nothing_passes_on_either_side_is_an_error(repo):
    down = "import pytest\n\n@pytest.fixture(autouse=True)\ndef db():\n    raise ConnectionError('no server')\n"
    result = repo.propose(BUG, {"tests/conftest.py": down}).rung("tests")
    assert (result.status, "4 of 4 fail with ConnectionError: no server" in result.summary) == ("error", True)


@pytest.mark.slow
def test_a_rerun_does_not_see_what_the_first_run_left_in_the_home_folder(repo, tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    save = "def {0}():\n    OUT.mkdir(exist_ok=True)  # for {0}\n    return (OUT / '{0}').write_text('x')\n"
    base = {
        "cafe/export.py": "from pathlib import Path\nOUT = Path.home() / '.cafe'\n"
        + save.format("a")
        + save.format("b"),
        "tests/test_export.py": "from cafe.export import a, b\ndef test_a():\n    assert a()\ndef test_b():\n    assert b()\n",
    }
    repo.propose({"cafe/export.py": swap("    OUT.mkdir(exist_ok=True)  # for a\n", "")}, base)
    assert rules(repo.rung("tests")) == ["tests/failed"]


@pytest.mark.slow
def test_the_verdicts_line_says_what_was_not_checked(repo):
    repo.propose(
        {"tests/check_more.py": swap("0", "1")},
        {"tests/check_more.py": "def test_more():\n    assert 0\n", "gatekeeper.toml": "[mypy]\nenabled = false\n"},
    )
    assert repo.cli("check", "--up-to", "tests").stdout.endswith("; not checked: tests that pytest does not collect\n")


@pytest.mark.parametrize(
    ("edit", "rule"),
    [
        (append('\n\nraise PermissionError(13, "Permission denied", "/var/log/cafe")\n'), "tests/not-collected"),
        slow(swap("    if rate", '    raise PermissionError(13, "Permission denied", "/var/log/cafe")\n    if rate'), "tests/failed"),
    ],
    ids=["at import", "in a test"],
)  # fmt: skip
def test_outside_the_sandbox_a_denied_permission_is_the_changes_own_failure(repo, edit, rule):
    result = repo.propose({SOURCE: edit}).rung("tests")
    assert (result.status, rules(result)) == (Status.FAIL, [rule])
