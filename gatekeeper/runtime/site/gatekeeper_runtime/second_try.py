"""Runs the first failing test once more, alone, in a fork that was made before any test ran.

That costs far less than a new process, which would have to collect the tests again.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any

import pytest

from . import fork_server
from .results_plugin import test_id


class SecondTry:
    def __init__(self, items: dict[str, Any], log: str) -> None:
        (asked, self._ask), (self._done, held) = os.pipe(), os.pipe()
        self._failed = ""
        if (child := os.fork()) == 0:
            try:
                if os.fork() == 0:  # a grandchild, which no test can mistake for a child of its own
                    os.close(self._ask)
                    if test := os.read(asked, 2**16).decode():
                        fork_server.run_alone(items, test, log)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        os.close(asked)
        os.close(held)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed = self._failed or test_id(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        with contextlib.suppress(OSError):
            if self._failed:
                os.write(self._ask, self._failed.encode())
                os.read(self._done, 1)
