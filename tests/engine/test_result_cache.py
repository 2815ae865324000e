"""The cache saves work, and never changes a verdict."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from depot import installed
from projects import BUG, CAFE, SOURCE, TESTS, append, swap
from servers import free_port
from variations import slow

TIDY = {SOURCE: swap("total * rate", "rate * total")}
NO_MYPY = {"gatekeeper.toml": "[mypy]\nenabled = false\n"}


def check(repo, **options):
    report = repo.check(use_cache=True, up_to="tests", **options)
    return report.verdict, report.cached


def test_the_same_question_is_answered_from_the_cache_and_an_edit_of_the_same_size_is_not(repo):
    repo.propose(TIDY)
    assert [check(repo), check(repo)] == [("pass", False), ("pass", True)]
    repo.write({SOURCE: swap("// 100", "// 101")})
    assert check(repo) == ("fail", False)
    repo.write({SOURCE: swap("// 101", "// 1.0")})
    assert repo.check(use_cache=True).rung("mypy").status == "fail"


@pytest.mark.slow
def test_another_install_of_gatekeeper_gives_its_own_answer(repo, monkeypatch):
    repo.propose(TIDY, NO_MYPY)
    assert [check(repo), check(repo)] == [("pass", False), ("pass", True)]
    monkeypatch.setattr("gatekeeper.trial.workspace.__file__", __file__)
    assert check(repo) == ("pass", False)


@pytest.mark.slow
@pytest.mark.parametrize("what", ["package", "variable", slow("ignored file")])
def test_whatever_else_the_tests_depend_on_is_part_of_the_question(repo, monkeypatch, what):
    test = "\n\ndef test_world():\n    import os, dep.part\n    assert dep.part.X + open('local').read() + os.environ['X'] == '111'\n"
    repo.propose(TIDY, {**NO_MYPY, TESTS: append(test), ".gitignore": "local\n", "local": "1"})
    python = installed(repo)
    part = next(repo.root.parent.glob("env/lib/*/site-packages")) / "dep/part.py"
    part.parent.mkdir()
    part.write_text("X = '1'\n")
    monkeypatch.setenv("X", "1")
    assert [check(repo, python=python) for _ in range(2)] == [("pass", False), ("pass", True)]
    if what == "variable":
        monkeypatch.setenv("X", "2")
    else:
        (part if what == "package" else repo.root / "local").write_text("X = '22'\n")
    assert check(repo, python=python) == ("hold", False)


@pytest.mark.slow
@pytest.mark.parametrize("spare_records", [False, slow(True)], ids=["everything", "only the copies"])
def test_a_damaged_cache_changes_no_verdict(repo, tmp_path, spare_records):
    repo.propose(TIDY)
    assert check(repo) == ("pass", False)
    for path in (tmp_path / "cache").rglob("*"):
        if path.is_file() and not (spare_records and path.parent.name == "values"):
            data = path.read_bytes()
            path.write_bytes(data[:16] + bytes(len(data[16:])))
    repo.write({"README.md": "x"})
    assert check(repo) == ("pass", False)


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_done_without(repo, monkeypatch):
    monkeypatch.setenv("GATEKEEPER_CACHE_DIR", "/dev/null/cache")
    assert check(repo.propose(BUG, NO_MYPY)) == ("fail", False)


@pytest.mark.slow
def test_runs_at_once_do_not_disturb_each_other(repo):
    repo.propose(BUG, NO_MYPY)
    with ThreadPoolExecutor(3) as pool:
        assert {done.returncode for done in pool.map(lambda _: repo.cli("check"), range(3))} == {1}
    assert check(repo.write({SOURCE: CAFE[SOURCE]})) == ("pass", False)


@pytest.mark.parametrize("what", [slow("large ignored folder"), slow("sibling package"), "file elsewhere", "tag"])
def test_a_cached_pass_does_not_survive_a_change_to_what_the_run_read(repo, tmp_path, what):
    (tmp_path / "sibling").mkdir()
    (tmp_path / "sibling/rates.py").write_text("RATE = 1\n")
    (tmp_path / "elsewhere").write_text("1")
    check_of = {
        "large ignored folder": "subprocess.check_output(['cat', 'data/7']) == b'1'",
        "sibling package": f"sys.path.append('{tmp_path}/sibling') or __import__('rates').RATE == 1",
        "file elsewhere": f"open('{tmp_path}/elsewhere').read() == '1'",
        "tag": "not subprocess.check_output(['git', 'tag'])",
    }
    test = f"\n\ndef test_world():\n    import subprocess, sys\n    assert {check_of[what]}\n"
    repo.propose(TIDY, {**NO_MYPY, TESTS: append(test), ".gitignore": "data/\n"})
    repo.write({f"data/{n}": b"1" for n in range(2100 if "large" in what else 0)})
    runs_a_program = "subprocess" in check_of[what]
    assert [check(repo), check(repo)] == [("pass", False), ("pass", not runs_a_program)]
    if what == "tag":
        repo.git("tag", "v1")
    else:
        path = {"large": repo.root / "data/7", "sibling": tmp_path / "sibling/rates.py", "file": tmp_path / "elsewhere"}
        path[what.split()[0]].write_text("RATE = 22\n")
    assert check(repo) == ("hold", False)


@pytest.mark.slow
def test_a_cached_pass_expires(repo, monkeypatch):
    repo.propose(TIDY, NO_MYPY)
    assert [check(repo), check(repo)] == [("pass", False), ("pass", True)]
    monkeypatch.setattr("gatekeeper.engine.result_cache.MAX_AGE_SECONDS", 0)
    assert check(repo) == ("pass", False)


@pytest.mark.slow
@pytest.mark.parametrize("asks", ["os.path.exists({})", "pathlib.Path({}).is_file()", "os.access({}, os.R_OK)"])
def test_a_cached_pass_does_not_survive_a_file_that_appears(repo, tmp_path, asks):
    test = f"\n\ndef test_no_settings():\n    import os, pathlib\n    assert not {asks.format(repr(str(tmp_path / 'rc')))}\n"
    repo.propose(TIDY, {**NO_MYPY, TESTS: append(test)})
    assert [check(repo), check(repo)] == [("pass", False), ("pass", True)]
    (tmp_path / "rc").touch()
    assert check(repo) == ("hold", False)


@pytest.mark.parametrize(
    "is_down",
    [
        "socket.socket().connect_ex(('127.0.0.1', PORT))",
        slow(
            "psycopg.pq.PGconn.ping(b'host=127.0.0.1 connect_timeout=2 port=%d' % PORT) == 2 and time.monotonic() - began < 1"
        ),
    ],
    ids=["asked by Python", "asked by libpq"],
)
def test_a_skip_is_not_reused_once_the_service_has_started(repo, is_down):
    test = f"""

        def test_with_a_server():
            import psycopg, socket, time
            PORT, began = {(port := free_port())}, time.monotonic()
            if {is_down}:
                pytest.skip("no server")
            raise AssertionError(psycopg, socket, began)
    """
    repo.propose({TESTS: append(test)}, {"gatekeeper.toml": "[mypy]\nenabled = false\n[lint]\nenabled = false\n"})
    assert check(repo) == ("pass", False)
    with socket.create_server(("127.0.0.1", port)):
        assert check(repo) == ("fail", False)


@pytest.mark.slow
def test_a_tests_own_server_does_not_keep_its_result_from_the_cache(repo):
    test = "\n\ndef test_own():\n    import socket\n    with socket.create_server(('127.0.0.1', 0)) as server:\n        socket.create_connection(server.getsockname()).close()\n"
    repo.propose(TIDY, {**NO_MYPY, TESTS: append(test)})
    assert [check(repo), check(repo)] == [("pass", False), ("pass", True)]


@pytest.mark.parametrize(("driver", "is_reused"), [("psycopg", False), slow("sqlite3", True)])
def test_a_pass_is_not_reused_if_a_database_driver_may_have_connected_unseen(repo, driver, is_reused):
    test = f"\n\ndef test_driver():\n    import {driver}\n    assert {driver}.apilevel\n"
    repo.propose(TIDY, {**NO_MYPY, TESTS: append(test)})
    assert [check(repo), check(repo)] == [("pass", False), ("pass", is_reused)]
