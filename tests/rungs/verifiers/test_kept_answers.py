"""A case is run again only if something that it read has changed."""

import sys

import pytest
from projects import SOURCE, append, rules

CHECK = """\
#!/bin/sh
# No result has a banned word.
echo run >> "$RUN_LOG"
if grep -qf "$(echo words).list" "$1"; then echo banned; exit 1; fi
"""
VERIFIER = {
    "verifiers/polite/verify.sh": CHECK,
    "verifiers/polite/reference.md": "No result has a banned word.\n",
    "verifiers/polite/good/tea.txt": "tea\n",
    "verifiers/polite/bad/rude.txt": "bother\n",
}


@pytest.fixture
def counted(repo, tmp_path, monkeypatch):
    """Runs the rung, and returns its rules with the number of the verifier's runs."""
    monkeypatch.setenv("RUN_LOG", str(log := tmp_path / "runs"))
    repo.propose(VERIFIER, {"words.list": "bother\n", "gatekeeper.toml": f'sandbox.writable = ["{log}"]\n'})

    def run(edits):
        log.write_text("")
        return rules(repo.write(edits).rung("verifiers", use_cache=True)), len(log.read_text().split())

    return run


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_an_edit_that_no_program_of_the_verifier_opened_runs_nothing(counted):
    assert counted({})[1] >= 4
    assert counted({SOURCE: append("\nRATE = 15\n")}) == ([], 0)
    assert counted({"words.list": "dash\n"})[0] == ["verifiers/accepts-bad-case"]


@pytest.mark.slow
def test_a_new_file_runs_the_cases_again(counted):
    first = counted({})
    assert counted({"notes.txt": ""}) == first


@pytest.mark.slow
def test_no_answer_is_kept_of_a_verifier_that_got_one_wrong(counted):
    first = counted({"words.list": "dash\n"})
    assert counted({}) == first
