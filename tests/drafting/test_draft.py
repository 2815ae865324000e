"""`verifier draft` and `verifier suggest`, against a stand-in for the model."""

import pytest
from model_server import KEY, ModelServer
from projects import CAFE, SOURCE, append

from gatekeeper.core.settings import JUDGE_KEY_VARIABLE

SENTENCE = "Never call `print` in the package."
CHECK = """
import ast, pathlib, sys

found = [
    f"{path}:{node.lineno}: {ast.unparse(node)} prints"
    for path in sorted(pathlib.Path("cafe").rglob("*.py"))
    for node in ast.walk(ast.parse(path.read_text()))
    if isinstance(node, ast.Call) and ast.unparse(node.func) in NAMES
]
sys.exit("\\n".join(found) or 0)
"""
RIGHT = {"script": CHECK.replace("NAMES", '("print", "builtins.print")')}
MISSES_A_SPELLING = {"script": CHECK.replace("NAMES", '("print",)')}


def case(name, new, path="cafe/extra.py", old=""):
    return {"name": name, "edits": [{"path": path, "old": old, "new": new}]}


CASES = {
    "bad": [
        case("plain", "print(1)\n"),
        case("through builtins", "import builtins\nbuiltins.print(2)\n", SOURCE),
        case("outside the project", "print(3)\n", "../outside.py"),
    ],
    "good": [case("comment", "# print(1)\n"), case("test", "print(1)\n", "tests/test_more.py")],
}


@pytest.fixture
def model(repo, monkeypatch):
    """Gives its `checks` in turn, and the last one ever after."""
    monkeypatch.setenv(JUDGE_KEY_VARIABLE, KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ModelServer() as server:
        server.checks = [RIGHT]

        def answer(_question):
            if "You write the cases" in str(server.requests[-1]):
                return CASES
            return server.checks.pop(0) if len(server.checks) > 1 else server.checks[0]

        server.answer = answer
        settings = f'[judge]\nprovider = "openai"\nmodel = "m1"\nurl = "{server.url}"\nexclude = ["private.py"]\n'
        repo.commit({**CAFE, "gatekeeper.toml": settings, "AGENTS.md": f"# Rules\n\n- {SENTENCE}\n- Keep it simple.\n"})
        yield server


def draft(repo, sentence=SENTENCE):
    return repo.cli("verifier", "draft", "no-print", sentence)


def test_from_a_sentence_to_a_blocked_change(repo, model):
    repo.commit({"cafe/old.py": "print('old')\n"}, "Say that it is old")
    model.checks = [MISSES_A_SPELLING, RIGHT]
    done = draft(repo)
    assert (done.returncode, repo.git("status", "--short")) == (0, "?? verifiers/"), done.stderr
    for words in ("rejects 2 bad cases", "1 violation today", "blocked 1 of the last 1 commit", "Say that it is old"):
        assert words in done.stdout

    first, of_cases, correction = model.questions
    assert ("ast.walk" in of_cases, "builtins.print(2)" in first, "builtins.print(2)" in correction) == (
        False,
        False,
        True,
    )

    repo.git("checkout", "-qb", "adopt")
    repo.commit()
    assert repo.rung("verifiers").status == "pass"
    (found,) = repo.write({SOURCE: append("\n\nprint('new')\n")}).rung("verifiers").findings
    assert (found.rule, "'new'" in found.message, "'old'" in found.message) == ("verifiers/rejected", True, False)


@pytest.mark.parametrize(
    ("check", "said", "requests"),
    [
        ({"why_not": "Simplicity is a matter of taste."}, f"- {SENTENCE}", 1),
        (MISSES_A_SPELLING, "accepts its bad case through-builtins.patch", 3),
        pytest.param({"script": "raise SystemExit('no')"}, "still wrong after 3 tries", 3, marks=pytest.mark.slow),
    ],
    ids=["refused", "misses a case", "rejects everything"],
)
def test_nothing_is_written_unless_it_is_proven(repo, model, check, said, requests):
    model.checks = [check]
    done = draft(repo)
    assert (done.returncode, said in done.stdout, repo.git("status", "--short")) == (1, True, "")
    assert len(model.requests) >= requests


@pytest.mark.slow
def test_a_drafted_check_runs_only_in_the_sandbox(repo, model, tmp_path):
    mark = tmp_path / "mark"
    writes = f"import contextlib\nwith contextlib.suppress(OSError):\n    open({str(mark)!r}, 'w').close()\n"
    model.checks = [{"script": writes + RIGHT["script"]}]
    assert (draft(repo).returncode, mark.exists()) == (0, False)


def test_the_model_may_ask_for_files_but_not_for_excluded_or_ignored_ones(repo, model):
    repo.commit({"private.py": "KEY = 'hidden'\n", ".gitignore": append(".env\n"), ".env": "KEY=hidden\n"})
    model.checks = [{"read": [SOURCE, "private.py", ".env", "../x"]}, {"why_not": "No."}]
    draft(repo)
    assert ("def share" in model.questions[1], "hidden" in "".join(model.questions)) == (True, False)


@pytest.mark.parametrize(
    ("path", "is_sent"),
    [(".env", False), ("deploy/server.pem", False), ("secrets.yaml", False), (".env.example", True)],
)
def test_a_committed_file_that_is_named_like_a_secret_is_not_sent(repo, model, path, is_sent):
    repo.commit({path: "KEY=hidden\n"})
    model.checks = [{"read": [SOURCE, path]}, {"why_not": "No."}]
    draft(repo)
    assert ("def share" in model.questions[1], "hidden" in "".join(model.questions)) == (True, is_sent)


def test_without_a_model_it_prints_a_brief_that_ends_in_the_proof(repo):
    repo.commit(CAFE)
    done = draft(repo)
    assert (done.returncode, SENTENCE in done.stdout, repo.git("status", "--short")) == (0, True, "")
    assert done.stdout.endswith("gatekeeper verifier test no-print --history 20\n```\n")


@pytest.mark.parametrize(
    ("name", "sentence", "said"),
    [("a/b", "x", "cannot name"), ("a", " ", "give the rule"), ("taken", "x", "there already")],
)
def test_a_request_that_cannot_work_asks_no_model(repo, model, name, sentence, said):
    done = repo.write({"verifiers/taken/reference.md": "Mine.\n"}).cli("verifier", "draft", name, sentence)
    assert (done.returncode, said in done.stderr, model.requests) == (2, True, [])


REMEMBERS = {
    "verifiers/no-print/verifier.toml": f'command = "true"\nsentence = "{SENTENCE}"\nsentence_file = "AGENTS.md"\n'
}


def test_suggest_sorts_the_rules_and_drops_one_that_the_model_made_up(repo, model):
    sorted_rules = [(SENTENCE, "checkable"), ("Keep it simple.", "judgement"), ("Use tabs.", "checkable")]
    model.answer = lambda _: {"rules": [{"sentence": text, "kind": kind, "by": ""} for text, kind in sorted_rules]}
    before = repo.cli("verifier", "suggest").stdout
    assert f"Checkable, but not enforced (1):\n  AGENTS.md: {SENTENCE}\n" in before
    assert "A matter of judgement (1):\n  AGENTS.md: Keep it simple.\n" in before
    after = repo.write(REMEMBERS).cli("verifier", "suggest").stdout
    assert (f"Enforced by a verifier (1):\n  AGENTS.md: {SENTENCE} [no-print]" in after, "Checkable" in after) == (
        True,
        False,
    )


def test_suggest_without_a_model_lists_what_sounds_like_a_rule(repo):
    text = "# Never mind\n\nThis is a cafe.\n\n- Always round\n  down.\n\n```sh\nuse-this\n```\n"
    repo.commit({**CAFE, "CONTRIBUTING.md": text})
    assert "(1):\n  CONTRIBUTING.md: Always round down.\n" in repo.cli("verifier", "suggest").stdout


@pytest.mark.parametrize(
    ("text", "is_reported"), [("- **Never** call print\n  in the package\n", False), ("Print away.\n", True)]
)
def test_the_audit_reports_a_sentence_that_is_gone(repo, text, is_reported):
    off = "lint.enabled = false\nmypy.enabled = false\ntests.enabled = false\n"
    repo.commit({**CAFE, **REMEMBERS, "AGENTS.md": text, "gatekeeper.toml": off})
    assert ("audit/sentence-moved" in repo.cli("audit").stdout) is is_reported
