"""Reports a new script that runs the test suite and succeeds whatever the tests do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.workflows import suite_scripts
from gatekeeper.report import Finding
from gatekeeper.rules import finding

if TYPE_CHECKING:  # it loads a YAML parser, which most changes do not need
    from gatekeeper.rungs.integrity.ci.check import Check

_RULE = "integrity/script-cannot-fail"
_NAMED_AS_TEST_SCRIPT = re.compile(r"(^|/)(run|check|verify|ci|test)[^/]*$|_tests?\.py$")


def of_shell_script(path: str, tests: list[Check]) -> Iterator[Finding]:
    """Report a new shell script that ignores the failure of all its `tests`, which are its calls of a test runner."""
    if not tests or not all(map(_is_failure_ignored, tests)):
        return
    first = tests[0]
    if not first.unreadable and not suite_scripts.has_another_purpose(path):
        message = f"{path} runs `{first.command}`, and succeeds even if the tests fail"
        yield finding(_RULE, message, path, first.line if first.path == path else None)


def _is_failure_ignored(check: Check) -> bool:
    """Whether the script ignores the check's exit status. A command such as `pytest --collect-only` is no such case."""
    return bool(check.cannot_fail) and not check.cannot_fail.startswith("it runs with")


def of_python_scripts(change: Change, layout: Layout) -> Iterator[Finding]:
    """Report each new Python script that runs the tests, and whose text shows no way at all to exit with a failure."""
    for path in (file.path for file in change.files if file.old is None and file.path.endswith(".py")):
        if (
            not _NAMED_AS_TEST_SCRIPT.search(path)
            or suite_scripts.has_another_purpose(path)
            or layout.is_verifier(path)
        ):
            continue
        text = change.head.text(path)
        if suite_scripts.starts_suite_from_python(text) and not suite_scripts.python_script_can_fail(text):
            is_in_package = f"{path.rpartition('/')[0]}/__init__.py" in change.head and layout.is_source(path)
            if not is_in_package:
                yield finding(_RULE, f"{path} runs the tests, and succeeds even if they fail", path)
