"""The integrity rung."""

from gatekeeper.context import Context
from gatekeeper.report import RungResult


def run(context: Context) -> RungResult:
    return RungResult.skipped("integrity", "not built yet")
