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

Wrapper = Generator[None, Any, None]
failure_kinds: set[str] = set()  # of the tests that have failed in this process
_id_prefix = ""  # leads from the project's folder to pytest's root, which a verifier's command may choose


def test_id(nodeid: str) -> str:
    """A node id that is the same in every copy, and with or without xdist's groups."""
    return _id_prefix + re.sub(r"@[^\]:/]*$", "", nodeid).replace(ROOT, "")


def directs_workers(config: pytest.Config) -> bool:
    """Whether this is xdist's main process, which runs no test itself."""
    return config.pluginmanager.has_plugin("dsession")


def pytest_configure(config: Any) -> None:
    global _id_prefix
    _id_prefix = os.path.join(config.rootdir, "").removeprefix(ROOT)
    config.option.maxfail = int(PLAN["fail_fast"])  # with the project's own -x, only one failure would be seen


def pytest_sessionstart(session: pytest.Session) -> None:
    if not directs_workers(session.config):
        session.config.pluginmanager.register(_Results())


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    if not hasattr(session.config, "workerinput"):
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
        examples = getattr(getattr(item, "dtest", None), "examples", ())
        if any(example.want or "assert" in example.source for example in examples):
            recorder.record(events.Asserted())
        if _is_benchmark(item):
            recorder.record(events.Benchmarked())

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        recorder.write(events.Ended(), test_id(nodeid))
        recorder.enter(events.AT_IMPORT)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Wrapper:
        outcome = yield
        if call.excinfo is not None and outcome.excinfo is None:
            report, error = outcome.get_result(), call.excinfo.value
            if report.failed and function_of(test_id(item.nodeid)) in PLAN["pending"]:
                report.outcome, report.wasxfail = "skipped", PENDING
            refused = causes.is_refusal(causes.chained_messages(error), ROOT + test_id(item.nodeid).partition("::")[0])
            report.gatekeeper = {**causes.of_exception(error, ROOT, TEST_CODE), "refused": refused}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        cause, file = getattr(report, "gatekeeper", None) or {}, report.location[0]
        outcome: str = report.outcome
        if hasattr(report, "wasxfail"):
            outcome = "xfailed" if report.skipped else outcome
        elif report.passed and cause and report.when == "call":
            outcome = "overruled"
        if report.when == "setup" and cause.get("kind") in ("assertion", "validation"):
            cause["kind"] = "setup"  # a fixture's assertion is not the test's own
        if report.failed:
            if report.when == "call" and file.endswith(".ipynb"):
                cause["kind"] = causes.of_notebook_cell(report.longreprtext)
            if cause.get("refused") or causes.is_refusal(report.capstderr, ROOT + file):
                cause["kind"] = "denied"
            failure_kinds.add(cause.get("kind", "crash"))
        detail = report.longreprtext[-20_000:] if report.failed else ""
        message = cause.get("message", "") if report.passed else _reason(report)
        result = {"outcome": outcome, "seconds": report.duration, "detail": detail, **cause, "message": message}
        recorder.write(events.Reported(report.when, result), test_id(report.nodeid))


def _is_benchmark(item: pytest.Item) -> bool:
    """Whether an installed plugin times it. A project's own fixture called `benchmark` does not count."""
    maker = type((getattr(item, "funcargs", None) or {}).get("benchmark")).__module__.partition(".")[0]
    plugin = "pytest_codspeed" if item.get_closest_marker("benchmark") and maker != "pytest_benchmark" else maker
    file = getattr(sys.modules.get(plugin), "__file__", None) or ROOT
    return plugin in ("pytest_benchmark", "pytest_codspeed") and not file.startswith(ROOT)


def _reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return str(report.wasxfail or "expected to fail")
    if isinstance(report.longrepr, tuple):
        return re.sub(r"^Skipped:? ?", "", str(report.longrepr[2])) or "no reason given"
    crash = getattr(report.longrepr, "reprcrash", None)
    marked = re.findall(r"^E +(.+)", report.longreprtext, re.MULTILINE)
    return str(crash.message if crash else marked[-1] if marked else report.longreprtext)[:2000]
