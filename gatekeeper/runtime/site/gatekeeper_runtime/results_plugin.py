"""The pytest plugin that logs each test's result as it happens, in our own runs and in a verifier's."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Generator
from typing import Any

import pytest

from . import causes, events, recorder
from .recorder import PLAN, ROOT, TEST_CODE
from .selection import PENDING, function_of

Wrapper = Generator[None, Any, None]  # what a hook wrapper returns
NO_REASON = "no reason given"
_MOST_DETAIL_CHARACTERS = 20_000  # of a failure's report; its end is kept
failure_kinds: set[str] = set()  # of the tests that have failed in this process
_id_prefix = ""  # leads from the project's folder to pytest's root, which a verifier's command may choose


def test_id(nodeid: str) -> str:
    """A node id that is the same in every copy, and with or without xdist's groups."""
    return _id_prefix + re.sub(r"@[^\]:/]*$", "", nodeid).replace(ROOT, "")


def is_xdist_controller(config: pytest.Config) -> bool:
    """Whether this is xdist's main process, which runs no test itself."""
    return config.pluginmanager.has_plugin("dsession")


def is_xdist_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def pytest_configure(config: Any) -> None:
    global _id_prefix
    _id_prefix = os.path.join(config.rootdir, "").removeprefix(ROOT)
    config.option.maxfail = 1 if PLAN["fail_fast"] else 0  # with the project's own -x, only one failure would be seen


def pytest_sessionstart(session: pytest.Session) -> None:
    if not is_xdist_controller(session.config):
        session.config.pluginmanager.register(_Results())


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    if not is_xdist_worker(session.config):
        recorder.write(events.Finished())


class _Results:
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            event = events.NotCollected(report.outcome, _reason(report), report.longreprtext)
            recorder.write(event, report.nodeid and test_id(report.nodeid))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        recorder.write(events.Started(), test_id(nodeid))
        recorder.enter(test_id(nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        doctest_examples = getattr(getattr(item, "dtest", None), "examples", ())
        if any(example.want or "assert" in example.source for example in doctest_examples):
            recorder.record(events.Asserted())
        if _is_benchmark(item):
            recorder.record(events.Benchmarked())

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        recorder.write(events.Ended(), test_id(nodeid))
        recorder.enter(events.AT_IMPORT)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Wrapper:
        """Note the cause on the report, since only this hook sees the exception."""
        outcome = yield
        if call.excinfo is None or outcome.excinfo is not None:
            return
        report = outcome.get_result()
        test = test_id(item.nodeid)
        if report.failed and function_of(test) in PLAN["pending"]:
            report.outcome = "skipped"
            report.wasxfail = PENDING
        error = call.excinfo.value
        refused = causes.is_refusal(causes.chained_messages(error), ROOT + test.partition("::")[0])
        report.gatekeeper = {**causes.of_exception(error, ROOT, TEST_CODE), "refused": refused}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        cause = getattr(report, "gatekeeper", None) or {}
        outcome = _outcome_of(report, has_raised=bool(cause))
        if kind := _corrected_kind(report, cause):
            cause["kind"] = kind
        if report.failed:
            failure_kinds.add(cause.get("kind", "crash"))
        detail = report.longreprtext[-_MOST_DETAIL_CHARACTERS:] if report.failed else ""
        message = cause.get("message", "") if report.passed else _reason(report)
        result = {"outcome": outcome, "seconds": report.duration, "detail": detail, **cause, "message": message}
        recorder.write(events.Reported(report.when, result), test_id(report.nodeid))


def _outcome_of(report: pytest.TestReport, has_raised: bool) -> str:
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else report.outcome
    if report.passed and has_raised and report.when == "call":
        return "overruled"  # a hook has turned the failure into a pass
    return report.outcome


def _corrected_kind(report: pytest.TestReport, cause: dict[str, Any]) -> str:
    """The kind of failure, where the report shows more than the exception did. Otherwise empty."""
    file = report.location[0]
    if report.failed and (cause.get("refused") or causes.is_refusal(report.capstderr, ROOT + file)):
        return "denied"
    if report.failed and report.when == "call" and file.endswith(".ipynb"):
        return causes.of_notebook_cell(report.longreprtext)
    if report.when == "setup" and cause.get("kind") in ("assertion", "validation"):
        return "setup"  # a fixture's assertion is not the test's own
    return ""


def _is_benchmark(item: pytest.Item) -> bool:
    """Whether an installed plugin times it. A project's own fixture called `benchmark` does not count."""
    fixture = (getattr(item, "funcargs", None) or {}).get("benchmark")
    plugin = type(fixture).__module__.partition(".")[0]
    if item.get_closest_marker("benchmark") and plugin != "pytest_benchmark":
        plugin = "pytest_codspeed"  # which needs only the mark
    file = getattr(sys.modules.get(plugin), "__file__", None)
    is_installed = bool(file and not file.startswith(ROOT))
    return plugin in ("pytest_benchmark", "pytest_codspeed") and is_installed


def _reason(report: Any) -> str:
    """Why a test or a file did not pass."""
    if hasattr(report, "wasxfail"):
        return str(report.wasxfail or "expected to fail")
    if isinstance(report.longrepr, tuple):  # a skip: its file, its line and its reason
        return re.sub(r"^Skipped:? ?", "", str(report.longrepr[2])) or NO_REASON
    if crash := getattr(report.longrepr, "reprcrash", None):
        message = crash.message
    else:
        error_lines = re.findall(r"^E +(.+)", report.longreprtext, re.MULTILINE)
        message = error_lines[-1] if error_lines else report.longreprtext
    return str(message)[: causes.MOST_MESSAGE_CHARACTERS]
