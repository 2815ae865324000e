"""Reports a new script that runs the test suite and succeeds whatever the tests do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gatekeeper.repo.workflows import suite_scripts
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context

if TYPE_CHECKING:  # it loads a YAML parser, which most changes do not need
    from gatekeeper.rungs.integrity.ci.check import Check

_RULE = "integrity/script-cannot-fail"


def of_shell_script(path: str, tests: list[Check]) -> Iterator[Finding]:
    """`tests` are the runs of a test runner that the script leads to."""
    is_forgiven = all(check.cannot_fail and not check.cannot_fail.startswith("it runs with") for check in tests)
    if tests and is_forgiven and not tests[0].unreadable and not suite_scripts.has_another_purpose(path):
        message = f"{path} runs `{tests[0].command}`, and succeeds even if the tests fail"
        yield finding(_RULE, message, path, tests[0].line if tests[0].path == path else None)


def of_python_scripts(context: Context) -> Iterator[Finding]:
    """A Python script is not run, so it is reported only if it has no way at all to exit with a failure."""
    for path in (file.path for file in context.change.files if file.old is None and file.path.endswith(".py")):
        is_named_so = re.search(r"(^|/)(run|check|verify|ci|test)[^/]*$|_tests?\.py$", path)
        if is_named_so and not (suite_scripts.has_another_purpose(path) or context.layout.is_verifier(path)):
            text = context.change.head.text(path)
            if suite_scripts.starts_suite_from_python(text) and not suite_scripts.python_script_can_fail(text):
                in_package = (
                    f"{path.rpartition('/')[0]}/__init__.py" in context.change.head and context.layout.is_source(path)
                )
                if not in_package:
                    yield finding(_RULE, f"{path} runs the tests, and succeeds even if they fail", path)
