"""Says, for `doctor`, which services the tests use and which of them experiments may reach."""

from __future__ import annotations

from collections.abc import Iterator

from gatekeeper.audit.evidence import Evidence
from gatekeeper.core.text import count
from gatekeeper.errors import GateError
from gatekeeper.rules import catalog
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Context
from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT, REACHED, REFUSED, Connection
from gatekeeper.system import sandbox
from gatekeeper.system.sandbox import NetworkControl

_MOST_LISTED = 20


def within_reach(context: Context) -> str:
    if context.config.sandbox.network:
        return "the whole network, since [sandbox] network is true"
    control, disposable = sandbox.network_control(), context.workspace.disposable.describe()
    if control is NetworkControl.BY_ADDRESS:
        return ", ".join(["an experiment's own servers", *disposable]) + ("" if disposable else ", and nothing else")
    if control is NetworkControl.MACOS:
        return f"{', '.join(disposable) or 'nothing'}: {control.value}"
    return f"nothing: {control.value}"


def used_by_tests(context: Context, evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Lines of text, each with its label."""
    if sandbox.network_control() is not NetworkControl.BY_ADDRESS:
        yield "services", "not known: this machine cannot watch the tests' connections"
        return
    try:
        run = evidence.suite_run(context.executor)
    except GateError:
        yield "services", "not known: the tests did not run to their end"
        return
    closed = set() if context.config.sandbox.network else run.refused()
    addresses = sorted(run.addresses(REFUSED) | run.addresses(REACHED))
    if not addresses:
        yield "services", "the tests use none but their own"
    for address in addresses[:_MOST_LISTED]:
        users = {test for test, events in run.by_test(Connection).items() if any(e.address == address for e in events)}
        when = "at import" if users == {AT_IMPORT} else f"in {count(len(users - {AT_IMPORT}), 'test')}"
        may = "may not" if address in closed else "may"
        yield "service", f"{address}, connected to {when}; experiments {may} reach it"
    if len(addresses) > _MOST_LISTED:
        yield "", f"and {len(addresses) - _MOST_LISTED} more"
    if closed:
        yield "", "A change that adds or edits a test which needs such a service is held."
        yield "fix", catalog()[service_hold.RULE].clear
