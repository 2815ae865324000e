"""The mypy rung."""

from gatekeeper.context import Context
from gatekeeper.report import RungResult


def run(context: Context) -> RungResult:
    return RungResult.skipped("mypy", "not built yet")
