"""Answers Claude Code's Stop hook: it tells an agent that wants to end its turn whether it may."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

import click

from gatekeeper.core.schema import SchemaError, build
from gatekeeper.core.text import decode, one_line, sanitize
from gatekeeper.errors import UsageError
from gatekeeper.render.presentation import tidied
from gatekeeper.render.text import quoted, reasons
from gatekeeper.report import Report, Status, Verdict
from gatekeeper.system.cache import Cache, digest

MOST_INPUT = 16 * 2**20
MOST_REASON = 4000  # characters; it is read on every turn, and the client cuts it at 10,000
# What differs between two reports of one failure: addresses, temporary folders, values, times.
_VOLATILE = re.compile(r"0x[0-9a-f]+|\bgk-\w+|\b\d+(\.\d+)?s?\b")


@dataclass(frozen=True)
class Stop:
    """The hook's standard input."""

    cwd: str = "."
    session_id: str = ""
    stop_hook_active: bool = False  # a hook has already made this turn go on

    @classmethod
    def parse(cls, data: bytes) -> Stop:
        if len(data) > MOST_INPUT:
            raise UsageError(f"the hook's input is over {MOST_INPUT // 2**20} MB; pass it a Stop event")
        try:
            return build(cls, json.loads(decode(data).strip() or "{}"), strict=False)
        except (SchemaError, ValueError, RecursionError) as error:
            raise UsageError(f"standard input is not a Stop event in JSON: {error}") from None

    @property
    def folder(self) -> Path:
        return Path(self.cwd).absolute()


@dataclass(frozen=True)
class Decision:
    """What the hook wants, whichever agent asked. With no message, the agent stops in silence."""

    send_back: bool = False  # the agent must go on working
    message: str = ""  # for the agent if it is sent back, otherwise for the person


def decide(report: Report, stop: Stop, memory: Cache, repeats: int) -> Decision:
    times = _times_in_a_row(report, stop, memory, repeats)
    if report.verdict is Verdict.PASS:
        return Decision()
    if report.verdict is Verdict.HOLD:
        held = "Gatekeeper: hold. A person must decide on this change; it needs an approval to merge."
        return Decision(message=_brief(held, report) if times == 1 else "")
    if report.verdict is Verdict.ERROR:
        opening, allowed = "Gatekeeper could not decide. If your change is the cause, fix it; if not, say so.", 1
    else:
        opening, allowed = "Gatekeeper: fail. Fix this before you finish, without weakening any check.", repeats
    if times <= allowed:
        return Decision(True, _brief(opening, report))
    stuck = f"Gatekeeper: the same {report.verdict} again, so the loop ends here. The change does not pass."
    return Decision(message=_brief(stuck, report))


def reply(decision: Decision) -> dict[str, str]:
    """The decision as Claude Code reads it."""
    if decision.send_back:
        return {"decision": "block", "reason": decision.message}
    return {"systemMessage": decision.message} if decision.message else {}


def _times_in_a_row(report: Report, stop: Stop, memory: Cache, repeats: int) -> int:
    """How often this session has now seen this outcome without another in between."""
    problems = [(f.rule, f.path or "", f.message) for f in report.findings if f.severity.value == report.verdict]
    problems += [(rung.name, "", rung.summary) for rung in report.rungs if rung.status is Status.ERROR]
    outcome = digest(report.verdict, sorted((rule, path, _VOLATILE.sub("", text)) for rule, path, text in problems))
    entry = memory.entry("stop hook", stop.session_id, most_kept=50)
    last, times, was_active = entry.get() or ("", 0, False)
    new_turn = was_active and not stop.stop_hook_active and report.verdict is not Verdict.HOLD
    state = [outcome, 1 if outcome != last or new_turn else times + 1, stop.stop_hook_active]
    entry.put(state)
    if entry.get() != state and stop.stop_hook_active:
        return repeats + 1  # with nowhere to count, one block a turn is all that is safe
    return int(state[1])


def _brief(opening: str, report: Report) -> str:
    """The findings that decide the verdict, lowest rung first."""
    lines = [opening]
    for rung in tidied(report).rungs:
        if rung.status.value == report.verdict:
            deciding = (finding for finding in rung.findings if finding.severity.value == report.verdict)
            lines += [
                sanitize(one_line(f"{rung.name}: {rung.summary}")),
                *reasons(deciding, 5, 2),
                *quoted(rung.detail),
            ]
    text = click.unstyle("\n".join(lines))
    if len(text) > MOST_REASON:
        text = text[:MOST_REASON].rpartition("\n")[0] + "\n..."
    return f"{text}\n`gatekeeper check` shows the whole report."
