"""`--affected` runs the tests that an edit can reach, and everything when the map cannot account for an edit."""

import pytest
from projects import BUG, SOURCE, TESTS, append, rules, swap
from variations import slow

from gatekeeper.testing.fork_server import ForkServer
from gatekeeper.testing.launcher import Launcher

BASE = {
    "gatekeeper.toml": "[lint]\nenabled = false\n[mypy]\nenabled = false\n",
    "README.md": "A cafe",
    "cafe/unread.bin": "1",
    "cafe/menu.txt": "tea",
    "cafe/menu.py": """
        import pathlib

        def first():
            return pathlib.Path(__file__).with_name("menu.txt").read_text()

        def opening():
            return 9

        def tables():
            return 4

        def child():
            return 1

        OPENS = opening()
    """,
    "tests/test_menu.py": """
        import subprocess, sys
        import pytest
        from cafe import menu

        @pytest.fixture(scope="session")
        def tables():
            return menu.tables()

        def test_first():
            assert menu.first() == "tea"

        def test_opens():
            assert menu.OPENS == 9

        def test_some_tables(tables):
            assert tables

        def test_four_tables(tables):
            assert tables == 4
    """,
}
IN_A_CHILD = """
    def test_child():
        subprocess.run([sys.executable, "-c", "from cafe import menu; assert menu.child() == 1"], check=True)
"""


def affected(repo, edits, **options):
    return repo.write(edits).rung("tests", use_cache=True, affected=True, **options)


@pytest.mark.slow
def test_only_the_tests_that_reach_an_edit_run(repo):
    repo.propose({}, BASE)
    assert "no earlier run" in affected(repo, {}).notes[0]
    turns = [
        ({SOURCE: swap("total * rate", "rate * total")}, "8 passed; ran 2, left out 6"),
        ({"README.md": "x", SOURCE: lambda text: f"# moved\n{text}"}, "ran 0, left out 8"),
        ({"cafe/menu.py": swap("return 4", "return 5")}, "1 failed; ran 2,"),  # through a shared fixture
        ({}, "1 failed; ran 1,"),  # a failure is never reused
        ({"cafe/menu.py": swap("return 5", "return 4"), "tests/test_menu.py": append(IN_A_CHILD)}, "9 passed; ran 5,"),
        ({"cafe/menu.py": swap("return 1", "return 2")}, "1 failed; ran 1,"),
    ]
    for edits, expected in turns:
        assert expected in affected(repo, edits).summary, edits


@pytest.mark.slow
def test_fail_fast_tries_the_tests_that_reach_the_edit_first(repo, tmp_path):
    loaded = tmp_path / "loaded"
    repo.propose({}, BASE).write({"tests/test_a.py": f"open({str(loaded)!r}, 'w').close()\ndef test_a(): pass\n"})
    assert repo.rung("tests", use_cache=True).status == "pass"
    loaded.unlink()
    result = repo.write(BUG).rung("tests", use_cache=True, fail_fast=True)
    assert (rules(result), loaded.exists()) == (["tests/failed"], False)


@pytest.mark.parametrize(("slow_file", "runs"), [("test_reaches_3", 1), ("test_other", 2)])
def test_fail_fast_runs_the_reached_tests_twice_only_if_they_are_quick(repo, tmp_path, slow_file, runs):
    log = tmp_path / "runs"
    reaches = "from cafe.bill import share, tip\n\ndef test_it():\n    tip(1, 1)\n"
    tests = {f"test_reaches_{number}": reaches for number in range(4)} | {"test_other": "def test_it():\n"}
    tests["test_reaches_3"] += f"    share(1, 1)\n    print(1, file=open({str(log)!r}, 'a'))\n"  # the least likely
    tests["test_other"] += "    pass\n"
    tests[slow_file] += "    __import__('time').sleep(0.5)\n"
    repo.propose({}, {f"tests/{name}.py": text for name, text in tests.items()}).rung("tests", use_cache=True)
    log.unlink()
    repo.write({SOURCE: swap("total * rate", "rate * total")})
    assert repo.rung("tests", use_cache=True, fail_fast=True).status == "pass"
    assert len(log.read_text().split()) == runs


@pytest.mark.slow
@pytest.mark.parametrize("rung", ["proof", slow("integrity")])
def test_an_experiment_is_reused_until_its_code_changes(repo, monkeypatch, rung):
    jobs, run = [], ForkServer.run
    monkeypatch.setattr(ForkServer, "run", lambda server, job: jobs.append(job.tests) or run(server, job))
    new = append("\ndef test_more():\n    assert tip(200, 5) == 10\n")
    repo.propose({TESTS: new if rung == "proof" else swap("tip(340, 15) == 51", "51 == tip(340, 15)")}, BASE)

    def reruns(edits):
        jobs.clear()
        assert repo.write(edits).rung(rung, use_cache=True, affected=True).status == "pass"
        return any("test_more" in name or "test_tip" in name for names in jobs for name in names)

    assert reruns({})
    assert not reruns({SOURCE: swap("guests - 1", "guests + -1")})
    assert reruns({SOURCE: swap("total * rate", "rate * total")})


@pytest.mark.slow
def test_an_affected_run_reports_what_a_whole_run_does(repo):
    fee = "\n\ndef fee(n):\n    if n > 9:\n        return n // 2\n    return 5\n"
    test = "\ndef test_fee():\n    from cafe.bill import fee\n    assert fee(1) == 5\n"
    repo.propose({SOURCE: append(fee), TESTS: append(test)}, BASE).check(use_cache=True)
    repo.write({SOURCE: swap("    if rate < 0:", "    rate += 0\n    if rate < 0:")})
    partial, whole = repo.check(use_cache=True, affected=True), repo.check()
    assert "left out" in partial.rung("tests").summary
    assert "proof/not-executed" in rules(whole)
    assert partial.findings == whole.findings


@pytest.mark.slow
def test_a_test_that_only_starts_a_filter_depends_on_the_files_that_it_names(repo):
    cat = '\ndef test_cat():\n    assert subprocess.check_output(["cat", "cafe/unread.bin"]) == b"1"\n'
    affected(repo.propose({}, BASE).write({"tests/test_menu.py": append(cat)}), {})
    assert "9 passed; ran 2," in affected(repo, {SOURCE: swap("total * rate", "rate * total")}).summary
    assert "1 failed" in affected(repo, {"cafe/unread.bin": "2"}).summary


@pytest.mark.slow
@pytest.mark.parametrize("decorator", ["functools.cache", slow("functools.lru_cache")])
def test_a_test_that_gets_a_cached_result_is_not_left_out(repo, decorator):
    cached = f"\nimport functools\n\n@{decorator}\ndef seats():\n    return 2 * child()\n"
    tests = "\ndef test_any():\n    assert menu.seats()\n\ndef test_two():\n    assert menu.seats() == 2\n"
    tests += "    assert (menu.seats.__name__, menu.seats.__wrapped__.__name__) == ('seats', 'seats')\n"
    first = affected(repo.propose({}, BASE), {"cafe/menu.py": append(cached), "tests/test_menu.py": append(tests)})
    assert first.summary == "10 passed"
    result = affected(repo, {"cafe/menu.py": swap("return 1", "return 3")})
    assert (rules(result), "cached call" in result.notes[0]) == (["tests/failed"], True)


@pytest.mark.slow
def test_a_program_that_a_library_runs_as_it_is_imported_does_not_count(repo, tmp_path, monkeypatch):
    (packages := tmp_path / "site-packages").mkdir()
    (packages / "probing.py").write_text("import os\nos.system('true')\n")
    monkeypatch.setenv("PYTHONPATH", str(packages))
    base = {**BASE, "tests/test_other.py": "import probing\n\ndef test_other():\n    assert probing\n"}
    affected(repo.propose({SOURCE: append("# no jitter\n")}, base), {})
    assert "9 passed; ran 2," in affected(repo, {SOURCE: swap("total * rate", "rate * total")}).summary


@pytest.mark.slow
def test_what_a_test_module_does_at_import_counts_for_it_and_for_all_that_import_it(repo):
    base = {
        **BASE,
        "tests/test_a.py": "import test_b\n\ndef test_a():\n    assert test_b\n",
        "tests/test_b.py": "from cafe import menu\nCHILD = menu.child()\n\ndef test_b():\n    assert CHILD == 1\n",
        "tests/test_c.py": "from test_b import CHILD\n\ndef test_c():\n    assert CHILD == 1\n",
    }
    affected(repo.propose({}, base), {})
    assert "2 failed; ran 3," in affected(repo, {"cafe/menu.py": swap("return 1", "return 2")}).summary


@pytest.mark.slow
def test_a_bug_in_a_test_that_is_known_to_pass_is_confirmed_with_one_start_of_pytest(repo, monkeypatch):
    affected(repo.propose({}, BASE), {})
    starts, command = [], Launcher.command
    monkeypatch.setattr(Launcher, "command", lambda *args, **more: starts.append(1) or command(*args, **more))
    assert (rules(affected(repo, BUG, fail_fast=True)), len(starts)) == (["tests/failed"], 1)


@pytest.mark.slow
def test_one_narrow_turn_follows_another_with_fail_fast(repo):
    affected(repo.propose({}, BASE), {})
    for edit in (swap("total * rate", "rate * total"), swap("rate * total", "total * rate")):
        assert "left out" in affected(repo, {SOURCE: edit}, fail_fast=True).summary


@pytest.mark.slow
def test_a_whole_run_answers_a_narrower_question_and_not_the_reverse(repo):
    assert not repo.propose({}, BASE).check(use_cache=True, affected=True, fail_fast=True).cached
    assert not repo.check(use_cache=True).cached
    narrower = repo.check(use_cache=True, affected=True, up_to="lint")
    assert (narrower.cached, narrower.rung("tests").status) == (True, "not-run")
