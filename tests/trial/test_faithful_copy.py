"""A copy holds what a checkout of that commit would, and its tools find the checkout's settings."""

import pytest
from projects import BUG, CAFE, SOURCE, TESTS, Repo, append, rules
from variations import slow

from gatekeeper.rungs.context import Options, open_context

QUICK = {"gatekeeper.toml": "[mypy]\nenabled = false\n"}
NO_SETTINGS = {path: text for path, text in CAFE.items() if path != "pyproject.toml"}
SKIPS_THE_BUG = '[pytest]\naddopts = -k "not test_tip"\n'


def test_settings_above_the_cache_are_not_read(repo, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/pytest.ini").write_text(SKIPS_THE_BUG)
    assert rules(repo.propose(BUG, project=NO_SETTINGS).rung("tests", use_cache=True)) == ["tests/failed"]


@pytest.mark.slow
def test_settings_above_the_checkout_are_read_for_as_long_as_they_exist(tmp_path):
    repo = Repo(tmp_path / "team/a/project").propose(BUG, project=NO_SETTINGS)
    (tmp_path / "team/pytest.ini").write_text(SKIPS_THE_BUG)
    assert repo.check(use_cache=True, up_to="tests").verdict == "pass"
    (tmp_path / "team/pytest.ini").unlink()
    assert repo.check(use_cache=True, up_to="tests").verdict == "fail"


@pytest.mark.parametrize("ignored", ["", slow(".cache/\n")])
def test_the_cache_may_be_inside_the_checkout(repo, monkeypatch, ignored):
    repo.propose({"NOTES": "x"}, {**QUICK, ".gitignore": append(ignored)})
    monkeypatch.setenv("GATEKEEPER_CACHE_DIR", str(repo.root / ".cache/gatekeeper"))
    reports = [repo.check(use_cache=True) for _ in range(2)]
    assert [(report.verdict, report.cached) for report in reports] == [("pass", False), ("pass", True)]
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.slow
@pytest.mark.parametrize("how", ["committed", slow("uncommitted")])
def test_the_base_has_its_own_version_of_a_submodule(repo, tmp_path, how):
    Repo(tmp_path / "lib").commit({"m.py": "RATE = 1\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../lib", "lib")
    repo.propose({}, {TESTS: append("\ndef test_rate():\n    from lib.m import RATE\n    assert RATE == 1\n")})
    repo.write({"lib/m.py": "RATE = 2\n"})
    if how == "committed":
        repo.git("-C", "lib", "commit", "-qam", "Two")
        repo.commit()
    assert rules(repo.rung("tests")) == ["tests/failed"]


def test_the_base_has_its_own_version_of_a_filtered_file(repo):
    for direction in ("clean", "smudge"):
        repo.git("config", f"filter.secret.{direction}", "tr a-mn-z n-za-m")
    test = "\ndef test_word():\n    assert open('word.txt').read() == 'tea'\n"
    base = {".gitattributes": "*.txt filter=secret\n", "word.txt": "tea", TESTS: append(test)}
    assert rules(repo.propose({"word.txt": "cake"}, base).rung("tests")) == ["tests/failed"]


def merging(repo, ours, theirs):
    repo.propose(ours, QUICK).git("checkout", "-q", "main")
    repo.commit(theirs)
    repo.git("checkout", "-q", "agent/work")
    repo.git("-c", "alias.try=!git merge -q --no-commit main; true", "try")
    return repo


def test_in_the_middle_of_a_merge_the_other_branch_is_not_blamed(repo):
    merging(repo, {"NOTES": "x"}, {"cafe/old.py": "import os\n"})
    assert repo.check(up_to="lint").verdict == "pass"
    assert rules(repo.write({SOURCE: append("import sys\n")}).check(up_to="lint")) == ["lint/new"]


def test_an_unresolved_conflict_fails_until_it_is_resolved(repo):
    merging(repo, {"NOTES": "ours"}, {"NOTES": "theirs"})
    assert [(found.rule, found.path) for found in repo.check().findings] == [("compile/conflict", "NOTES")]
    repo.write({"NOTES": "both"}).git("add", "NOTES")
    assert repo.check(up_to="lint").verdict == "pass"


def test_the_text_report_names_the_base(repo):
    base = repo.propose({}, QUICK).git("rev-parse", "main")[:7]
    assert f"nothing differs from main ({base})" in repo.cli("check", "--up-to", "compile").stdout
    assert f"compared with main ({base})" in repo.write({"NOTES": "x"}).cli("check", "--up-to", "compile").stdout


@pytest.mark.parametrize("saved", [b"mended = True\n", None])
def test_a_file_that_is_saved_after_the_snapshot_does_not_reach_the_copy(repo, saved):
    repo.propose({}).write({SOURCE: "broken = True\n"})
    with open_context(Options(directory=repo.root, base="main")) as context:
        repo.write({SOURCE: saved})
        with context.workspace.trial(context.change.head) as trial:
            assert (trial.root / SOURCE).read_text() == "broken = True\n"


def test_a_kept_copy_follows_a_change_of_mode(repo):
    repo.propose({"ring": "#!/bin/sh\n"})
    for mode in (0o755, 0o644):
        (repo.root / "ring").chmod(mode)
        with open_context(Options(repo.root, "main")) as context, context.workspace.trial(context.change.head) as trial:
            assert (trial.root / "ring").stat().st_mode & 0o100 == mode & 0o100
