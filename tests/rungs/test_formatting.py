"""The lint rung runs the formatter that CI enforces, and blocks on the codes of `also_block`."""

import pytest
import yaml
from projects import SOURCE, append, rules, swap

from gatekeeper.checkers import formatters
from gatekeeper.repo.tree import Tree

CI = ".github/workflows/ci.yml"
UNTIDY = {SOURCE: swap("total * rate", "total*rate")}
HOOKS = "repos:\n- repo: https://example.invalid/black\n  hooks:\n  - id: black\n    exclude: migrations/\n"
NOX = 'import nox\n\n@nox.session\ndef lint(session):\n    session.run("pre-commit", "run", "--all-files")\n'


def ci(*steps):
    written = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {
        CI: yaml.safe_dump({"on": "pull_request", "jobs": {"test": {"runs-on": "ubuntu-latest", "steps": written}}})
    }


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (ci("uv run ruff format --check src", "isort -c --profile black ."), [("ruff", ("format", "src")), ("isort", ("--profile", "black", "."))]),
        ({**ci("make lint"), "Makefile": "lint:\n\tblack -l 99 --check .\n"}, [("black", ("-l", "99", "."))]),
        ({**ci("pre-commit run --all-files"), ".pre-commit-config.yaml": HOOKS}, [("black", ())]),
        ({**ci("nox -s lint"), "noxfile.py": NOX, ".pre-commit-config.yaml": HOOKS}, [("black", ())]),
        (ci("black .", "git diff --exit-code"), [("black", (".",))]),
        (ci("isort --profile=black --check ."), [("isort", ("--profile=black", "."))]),
        ({**ci("pytest"), "Makefile": "lint:\n\tblack --check .\n", ".pre-commit-config.yaml": HOOKS}, []),
        (ci("black .", "ruff check --diff .", "black --check . || true", "cd other && black --check ."), []),
    ],
)  # fmt: skip
def test_which_formatters_ci_enforces(files, expected):
    tree = Tree(None, {}).overlay({path: text.encode() for path, text in files.items()})
    assert [(each.program, each.arguments) for each in formatters.enforced_by(tree, "")] == expected


@pytest.mark.parametrize(
    ("command", "head"),
    [
        ("ruff format --check .", UNTIDY),
        ("black --check cafe", UNTIDY),
        ("isort --check-only .", {"cafe/keys.py": "import sys\nimport os\n\nKEYS = sys, os\n"}),
    ],
)
def test_a_changed_file_that_ci_would_refuse_fails(repo, command, head):
    (found,) = repo.propose(head, ci(command)).rung("lint").findings
    assert (found.rule, [found.path]) == ("lint/unformatted", list(head))


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (ci("ruff format --check ."), {SOURCE: swap("total * rate", "rate * total")}),
        ({**ci("ruff format --check ."), **UNTIDY}, {SOURCE: append("# The end.\n")}),
        (ci("ruff format --check tests"), UNTIDY),
        ({**ci("ruff format --check ."), "README.md": "```python\nx=1\n```\n"}, {SOURCE: append("\n\nEND = 1\n")}),
        ({**ci("pre-commit run -a"), ".pre-commit-config.yaml": HOOKS}, {"cafe/migrations/one.py": "A=1\n"}),
    ],
    ids=["formatted", "unformatted before", "outside CI's folders", "in the README", "excluded from the hook"],
)
def test_what_ci_would_not_blame_on_the_change_passes(repo, base, head):
    assert rules(repo.propose(head, base).rung("lint")) == []


def test_a_formatter_that_does_not_run_is_said_to_be_unchecked(repo):
    assert rules(repo.propose(UNTIDY, ci("black --check --no-such-option .")).rung("lint")) == [
        "lint/format-not-checked"
    ]


@pytest.mark.parametrize(
    ("codes", "expected"), [('["T20"]', ["lint/new", "lint/non-blocking"]), ("[]", ["lint/non-blocking"])]
)
def test_one_more_code_can_block_under_crashes(repo, codes, expected):
    base = {"gatekeeper.toml": f'[lint]\nblock = "crashes"\nalso_block = {codes}\n'}
    assert rules(repo.propose({"cafe/say.py": "import os\n\nprint(1)\n"}, base).rung("lint")) == expected
