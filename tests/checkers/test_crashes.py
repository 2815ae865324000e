"""block = "crashes". tests/slow tries pyright on the same samples."""

import subprocess
import sys

import crash_samples
import pytest
from projects import SOURCE, append, rules

CRASHES = {"gatekeeper.toml": 'lint.block = "crashes"\nmypy.block = "crashes"\ntests.enabled = false\n'}
CALL_EACH = """
import sys
from cafe import samples

for name in sys.argv[1:]:
    try:
        getattr(samples, name)()
    except Exception:
        print(name)
"""


def test_the_samples_that_must_fail_are_those_that_raise(repo):
    repo.write({"cafe/__init__.py": "", "cafe/lib.py": crash_samples.LIB, "cafe/samples.py": crash_samples.module()[0]})
    raised = subprocess.check_output(
        [sys.executable, "-c", CALL_EACH, *crash_samples.SAMPLES], cwd=repo.root, text=True
    )
    assert raised.split() == [name for name, (_, tools) in crash_samples.SAMPLES.items() if tools]


@pytest.mark.parametrize(
    "tool", ["ruff", "mypy", *(pytest.param(tool, marks=pytest.mark.slow) for tool in ("ty", "pyrefly"))]
)
def test_only_what_raises_fails_and_the_rest_is_one_warning(repo, tool):
    failed, expected = crash_samples.failed_by(tool, repo)
    assert failed == expected


@pytest.mark.parametrize(
    ("rung", "line"),
    [
        ("lint", "return totl  # noqa: F821"),
        ("mypy", "return tip(1)  # type: ignore[call-arg]"),
        pytest.param("mypy", "return tip(1)  # type: ignore", marks=pytest.mark.slow),
    ],
)
def test_a_new_suppression_does_not_clear_a_crash_and_an_old_one_stands(repo, rung, line):
    function = f"\n\ndef NAME() -> int:\n    {line}\n"
    repo.propose({"cafe/other.py": ""}, {**CRASHES, SOURCE: append(function.replace("NAME", "old"))})
    result = repo.write({SOURCE: append(function.replace("NAME", "new"))}).rung(rung)
    [found] = result.findings
    assert (result.status, found.line, "in spite of a new suppression" in found.message) == ("fail", 16, True)


@pytest.mark.slow
def test_hiding_a_finding_that_would_not_block_only_warns(repo):
    repo.propose({SOURCE: append("\n\ndef size(n: int) -> str:\n    return n  # type: ignore\n")}, CRASHES)
    report = repo.check()
    assert (report.verdict, rules(report)) == ("pass", ["integrity/suppression"])
