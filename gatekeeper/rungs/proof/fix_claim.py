"""Holds a change that calls itself a fix, if none of its tests shows the bug."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from gatekeeper.core.text import count, one_line
from gatekeeper.evidence.choosing_tests import TestChoice
from gatekeeper.repo.change import Change
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.search import old_code_with_new_checks
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment, Until
from gatekeeper.testing.results import file_of

_SAYS_FIX = re.compile(
    r"(?i)^\W*(\S+[:\]] *)?((bug|hot) ?)?fix(es|ed)?\b|\b(fix(es|ed)?|close[sd]?|resolve[sd]?):? #\d"
)
# What no test can be expected to show.
_IS_A_CHORE = re.compile(
    r"(?i)\b(typos?|spelling|lint\w*|format\w*|style|docs?|docstrings?|comments?|flaky|warnings?|merge|conflicts?"
    r"|perf\w*|typ(es|ing)|type (hints?|errors?|annotations?)|mypy|pyright|ruff|flake8|ci|tests?)\b"
)
_MOST_COMMITS = 250
_MOST_QUOTED = 80


def claim_of(change: Change, said_on_github: Iterable[str]) -> str:
    """Return the title, closing phrase or commit's subject that calls the change a fix. Empty if there is none."""
    log = (
        "log",
        "--no-show-signature",
        "--format=%s",
        f"--max-count={_MOST_COMMITS}",
        f"{change.base_sha}..{change.head_sha}",
    )
    subjects = change.git.attempt(*log).stdout.decode(errors="replace").splitlines()
    texts = (one_line(text) for text in (*said_on_github, *subjects))
    return next((text for text in texts if _SAYS_FIX.search(text) and not _IS_A_CHORE.search(text)), "")


def findings(claim: str, choice: TestChoice, executor: Executor) -> Iterator[Finding]:
    """Run the changed test files on the old code. Their other tests run too, since data for them may have changed."""
    code, collection = choice.collection.code, choice.collection
    written = {test: collection.written(test) for test in collection.cases if file_of(test) in code.change.touched}
    touched = sorted(test for test, function in written.items() if function and collection.is_touched(test))
    if not touched:
        return
    files = sorted({*map(file_of, touched)})
    experiment = Experiment(old_code_with_new_checks(code, files), files, until=Until.A_FAILURE, only_warns=True)
    on_base = executor.run(experiment)
    skipped_only_there = any(test in choice.run.passed for test, each in on_base.results.items() if not each.passed)
    if (
        on_base.finished
        and on_base.passed
        and not (on_base.failures or on_base.unanswered(touched) or skipped_only_there)
    ):
        tests = (
            "its only new or edited test passes"
            if len(touched) == 1
            else f"all {count(len(touched), 'new or edited test')} pass"
        )
        message = f"the change says `{one_line(claim, _MOST_QUOTED).replace('`', '')}`, but {tests} on the old code too"
        first = collection.describe(touched[0])
        yield finding("proof/fix-not-shown", message, first.path, first.line)
