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
from .shared_files import SharedFiles

_MOST_ID_BYTES = 2**16  # what a pipe holds on Linux


class SecondTry:
    def __init__(self, items: dict[str, Any], log: str, files: SharedFiles) -> None:
        self._first_failed = ""
        request_reader, self._request_writer = os.pipe()
        self._closes_when_done, held_by_fork = os.pipe()
        child = unpatched.fork()
        if child == 0:
            try:
                if unpatched.fork() == 0:  # a grandchild, which no test can mistake for a child of its own
                    unpatched.close(self._request_writer)
                    test = unpatched.read(request_reader, _MOST_ID_BYTES).decode()  # empty if none failed
                    if test and files.rewind():
                        fork_server.run_alone(items, test, log)
            finally:
                os._exit(0)
        unpatched.waitpid(child, 0)
        unpatched.close(request_reader)
        unpatched.close(held_by_fork)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._first_failed = self._first_failed or test_id(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        with contextlib.suppress(OSError):
            if self._first_failed:
                os.write(self._request_writer, self._first_failed.encode())
                unpatched.read(self._closes_when_done, 1)
