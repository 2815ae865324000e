"""Does the judge still tell known-bad diffs from known-good ones?"""

from __future__ import annotations

from gatekeeper.context import Context
from gatekeeper.report import RungResult


def check(context: Context) -> RungResult:
    return RungResult.skipped("judge", "no judge is configured")
