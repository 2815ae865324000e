"""Runs the first failing test once more, alone, in a fork that was made before any test ran.

That costs far less than a new process, which would have to collect the tests again.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any

import pytest

from . import fork_server, unpatched
from .results_plugin import test_id


class SecondTry:
    def __init__(self, items: dict[str, Any], log: str) -> None:
        (asked, self._ask), (self._done, held) = os.pipe(), os.pipe()
        self._failed = ""
        if (child := unpatched.fork()) == 0:
            try:
                if unpatched.fork() == 0:  # a grandchild, which no test can mistake for a child of its own
                    unpatched.close(self._ask)
                    if test := unpatched.read(asked, 2**16).decode():
                        fork_server.run_alone(items, test, log)
            finally:
                os._exit(0)
        unpatched.waitpid(child, 0)
        unpatched.close(asked)
        unpatched.close(held)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed = self._failed or test_id(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        with contextlib.suppress(OSError):
            if self._failed:
                os.write(self._ask, self._failed.encode())
                unpatched.read(self._done, 1)
