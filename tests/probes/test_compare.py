import json
import os
import socket

import pytest
from projects import BUG, SOURCE, append, swap

import gatekeeper
from gatekeeper.probes import runner
from gatekeeper.probes.results import Probe, Run, Status
from gatekeeper.system import sandbox
from gatekeeper.testing.observations import Observations

PASSED, FAILED, HUNG, NOT_RUN = map(Run, Status)
HEADER = "import os, socket, time, pytest\nfrom cafe.bill import share, tip\n"


@pytest.fixture
def compare(repo, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "ROUNDS", 2)
    monkeypatch.setattr(runner, "FIRST_LIMIT", 1.5)

    def run(*texts):
        files = [tmp_path / f"hunch {number}.py" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(HEADER + text)
        return gatekeeper.compare(files, directory=repo.root, base="main")

    return run


def outcomes(comparison):
    return [probe.outcome for probe in comparison.probes]


@pytest.mark.parametrize(
    ("rounds", "outcome"),
    [
        ([(PASSED, FAILED), (PASSED, HUNG)], "regressed"),
        ([(HUNG, PASSED)], "fixed"),
        ([(PASSED, PASSED)], "same"),
        ([(FAILED, HUNG)], "broken"),
        ([(PASSED, NOT_RUN)], "broken"),
        ([(PASSED, FAILED), (PASSED, PASSED)], "flaky"),
        ([(PASSED, FAILED), (FAILED, FAILED)], "flaky"),
    ],
)
def test_an_outcome_must_hold_in_every_round(rounds, outcome):
    assert Probe.of("t", rounds).outcome == outcome


TEST = "test_it.py::test_it"


@pytest.mark.parametrize(
    ("observed", "summary"),
    [
        (Observations(finished=True, hung={TEST}), "hung: no answer in 3 s"),
        (Observations(timed_out=True, seconds=9), "hung: its imports did not end in 9 s"),
        (Observations(output="Segmentation fault"), "failed: pytest ended before the test: Segmentation fault"),
        (Observations(finished=True, running=[TEST]), "failed: the process ended in the middle of the test"),
        (Observations(finished=True), "not run: pytest did not collect it"),
    ],
)
def test_a_probe_that_gave_no_result_still_has_a_status(observed, summary):
    assert Run.of(TEST, observed, limit=3).summary == summary


def test_the_command_shows_a_regression_with_the_projects_fixtures(repo, tmp_path):
    fixture = "import pytest\n\n@pytest.fixture\ndef total():\n    return 340\n"
    only_tests = append("\n[tool.pytest.ini_options]\ntestpaths = ['tests/test_bill.py']\n")
    repo.propose(BUG, {"tests/money/conftest.py": fixture, "pyproject.toml": only_tests})
    (probe := tmp_path / "probe.py").write_text(f"{HEADER}def test_tip(total):\n    assert tip(total, 15) == 51\n")
    done = repo.cli("compare", probe)
    assert done.returncode == 1
    assert f"regressed {probe}::test_tip (8 runs on each side)" in done.stdout
    assert "|     assert tip(total, 15) == 51\n    base: passed\n    head: failed: assert 355 == 51" in done.stdout
    assert repo.git("status", "--porcelain") == ""


def test_json_and_the_exit_code_when_nothing_was_shown(repo):
    repo.propose(BUG).write({"empty.py": "", "typo.py": "def test(:\n"})
    done = repo.cli("compare", "empty.py", "typo.py", "--format", "json")
    empty, typo = json.loads(done.stdout)["probes"]
    assert (done.returncode, empty["test"], empty["outcome"], typo["outcome"]) == (3, "empty.py", "broken", "broken")
    assert "SyntaxError" in typo["head"]["message"]
    assert [repo.cli("compare", name).returncode for name in ("missing.py", "pyproject.toml")] == [2, 2]


def test_each_test_is_alone_and_a_crash_is_a_result(repo, compare):
    repo.propose({SOURCE: swap("    if rate", "    if total == 8:\n        __import__('os')._exit(0)\n    if rate")})
    found = compare(
        "def test_crashes():\n    tip(8, 1)\n"
        "def test_leaves_a_mess():\n    os.environ['MESS'] = '1'\n"
        "def test_is_alone():\n    assert 'MESS' not in os.environ\n"
    )
    assert outcomes(found) == ["regressed", "same", "same"]


@pytest.mark.slow
def test_each_test_is_alone_and_a_hang_or_a_crash_is_a_result(repo, compare):
    faults = "    while total == 7:\n        pass\n    if total == 8:\n        __import__('os')._exit(0)\n    if rate"
    repo.propose({SOURCE: swap("    if rate", faults)})
    found = compare(
        "def test_hangs():\n    tip(7, 1)\n"
        "def test_crashes():\n    tip(8, 1)\n"
        "def test_leaves_a_mess():\n    os.environ['MESS'] = '1'\n"
        "def test_is_alone():\n    assert 'MESS' not in os.environ\n"
        "def test_is_only_slow():\n    time.sleep(1.7)\n"
    )
    assert outcomes(found) == ["regressed", "regressed", "same", "same", "same"]
    assert [probe.head.status for probe in found.regressed] == ["hung", "failed"]


def test_a_difference_by_chance_is_flaky_and_a_fix_is_no_regression(repo, compare):
    repo.propose(BUG)
    found = compare(
        "def test_lucky():\n    assert tip(340, 15) == 51 or os.environ['PYTHONHASHSEED'] != '0'\n"
        "def test_new():\n    assert tip(340, 15) == 355\n"
    )
    assert (outcomes(found), bool(found)) == (["flaky", "fixed"], True)


@pytest.mark.slow
def test_a_file_that_ends_pytest_does_not_spoil_the_others(repo, compare):
    repo.propose(BUG)
    assert outcomes(compare("os._exit(0)\n", "def test_share():\n    assert share(9, 3) == 3\n")) == ["broken", "same"]


@pytest.mark.slow
def test_a_library_that_pytest_itself_uses_is_imported_from_the_copy(repo, compare):
    repo.propose({"src/iniconfig/__init__.py": "SIDE = 'head'\n"}, {"src/iniconfig/__init__.py": "SIDE = 'base'\n"})
    repo.write({"pytest.ini": "[pytest]\n"})
    assert outcomes(compare("import iniconfig\ndef test_side():\n    assert iniconfig.SIDE == 'base'\n")) == [
        "regressed"
    ]


@pytest.mark.skipif(not sandbox.can_seal(), reason="needs a kernel sandbox")
def test_a_probe_finds_no_secret_and_no_network(repo, compare, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "token").write_text("made-up")
    for name, value in {"HOME": home, "CAFE_PASSWORD": "made-up", "CAFE_MODE": "test"}.items():
        monkeypatch.setenv(name, str(value))
    settings = "[sandbox]\nnetwork = true\nprobe_variables = ['CAFE_MODE']\n"
    repo.propose(BUG, {"gatekeeper.toml": settings, ".gitignore": ".env\n_version.py\n"})
    repo.write({".env": "KEY=made-up\n", "cafe/_version.py": "VERSION = 1\n"})
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = [
            f"open({str(home / 'token')!r})",
            f"os.listdir({str(home)!r})",
            "open(os.path.expanduser('~/token'))",
            "open('.env')",
            f"open('/proc/{os.getpid()}/environ').read()",
            f"open({str(repo.root / '.env')!r})",
            "os.environ['CAFE_PASSWORD']",
            f"socket.create_connection({server.getsockname()})",
        ]
        found = compare(
            "".join(f"def test_{number}():\n    {attempt}\n" for number, attempt in enumerate(attempts))
            + "def test_has_what_it_needs():\n    import cafe._version\n    os.environ['CAFE_MODE']\n"
        )
    assert outcomes(found) == ["broken"] * len(attempts) + ["same"]


@pytest.mark.slow
def test_a_hang_is_a_regression_although_the_base_is_sometimes_slow(repo, tmp_path):
    probe = tmp_path / "hunch.py"
    slow_for_one_seed = "time.sleep(4 * (os.environ['PYTHONHASHSEED'] == '2'))"
    probe.write_text(
        f"import os, time\nfrom cafe.bill import tip\ndef test_it():\n    {slow_for_one_seed}\n    tip(1, 1)\n"
    )
    repo.propose({SOURCE: swap("    if rate < 0:", "    __import__('time').sleep(999)\n    if rate < 0:")})
    assert repo.cli("compare", probe, "--base", "main").stdout.startswith("regressed")
