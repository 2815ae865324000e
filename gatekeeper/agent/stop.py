"""Decides whether an agent that wants to end its turn may do so, whichever agent it is."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from gatekeeper.agent.message import brief
from gatekeeper.report import APPROVALS, Finding, Report, Severity, Status, Verdict
from gatekeeper.rungs import service_hold
from gatekeeper.system.cache import Cache, digest

# Not every agent limits its loop, and one that trades each failure for another never repeats itself.
MOST_ROUNDS = 8
MOST_CONVERSATIONS = 50
# The warnings that the author can clear, and that a reviewer would ask about.
_FOR_THE_AGENT = (
    "proof/unproven",
    "proof/out-of-budget",
    "proof/not-executed",
    "proof/may-be-unfinished",
    "integrity/suppression",
)
# What differs between two reports of one failure: addresses, temporary folders, values, times, lists of lines.
_VOLATILE = re.compile(r"0x[0-9a-f]+|\bgk-\w+|\b\d+([-.,] ?\d+)*s?\b")

_FAILED = "Gatekeeper: fail. Fix this before you finish, without weakening any check."
_UNDECIDED = "Gatekeeper could not decide. If your change is the cause, fix it; if not, say so."
_HELD = "Gatekeeper: hold. A person must decide on this change; it needs an approval to merge."
_HELD_FOR_THE_AGENT = (
    "Gatekeeper: hold. This needs a person's approval to merge. If you did not mean it, undo it. "
    "If you did, leave it, and explain it to the user in your last message."
)
_WARNED = (
    "Gatekeeper: pass, with warnings that you can clear. Fix those that belong to your task, "
    "and tell the user of any that you leave. They will not be sent again."
)


@dataclass(frozen=True)
class Stop:
    """The end of an agent's turn."""

    cwd: str = "."
    session_id: str = ""
    continued: bool = False  # a hook has already made this turn go on
    aborted: bool = False  # by the user, or by an error of the agent's own


@dataclass(frozen=True)
class Decision:
    """With no message, the agent stops in silence."""

    send_back: bool = False  # the agent must go on working
    message: str = ""  # for the agent if it is sent back, otherwise for the person


@dataclass
class _Session:
    """What the hook remembers of one conversation."""

    outcome: str = ""  # a digest of the last report
    times: int = 0  # how often in a row that outcome was seen
    rounds: int = 0  # how often in a row the agent was sent back, for any reason
    continued: bool = False
    sent: list[str] = field(default_factory=list)  # digests of the holds and warnings that the agent has heard of
    shown: str = ""  # the last hold that the person was told of


def decide(report: Report, stop: Stop, memory: Cache, repeats: int, only_failures: bool = False) -> Decision:
    report = service_hold.for_an_agent(report)
    entry = memory.entry("conversation", stop.session_id, most_kept=MOST_CONVERSATIONS)
    session = _Session(**entry.get() or {})
    outcome = _outcome(report)
    if session.continued and not stop.continued:  # a new turn
        session.times = session.rounds = 0
    session.times = session.times + 1 if outcome == session.outcome else 1
    session.outcome, session.continued = outcome, stop.continued
    entry.put(asdict(session))
    # With nowhere to count, one round a turn is all that is safe.
    can_count = entry.get() == asdict(session)
    may_go_on = session.rounds < max(MOST_ROUNDS, repeats) if can_count else not stop.continued
    if report.verdict in (Verdict.FAIL, Verdict.ERROR):
        decision = _on_failure(report, session, may_go_on, repeats)
    else:
        decision = _on_hold_or_pass(report, session, may_go_on and not only_failures)
    session.rounds = session.rounds + 1 if decision.send_back else 0
    entry.put(asdict(session))
    return decision


def _on_failure(report: Report, session: _Session, may_go_on: bool, repeats: int) -> Decision:
    opening, allowed = (_FAILED, repeats) if report.verdict is Verdict.FAIL else (_UNDECIDED, 1)
    if may_go_on and session.times <= allowed:
        return Decision(True, brief(opening, report, _deciding(report)))
    again = f"the same {report.verdict} again" if session.times > 1 else f"one more {report.verdict}"
    stuck = f"Gatekeeper: {again}, so the loop ends here. The change does not pass."
    return Decision(message=brief(stuck, report, _deciding(report)))


def _on_hold_or_pass(report: Report, session: _Session, may_go_on: bool) -> Decision:
    news = [found for found in _for_the_agent(report) if _identity(found) not in session.sent]
    if news and may_go_on:
        session.sent += map(_identity, news)
        is_held = any(found.severity is Severity.HOLD for found in news)
        return Decision(True, brief(_HELD_FOR_THE_AGENT if is_held else _WARNED, report, news))
    is_new, session.shown = session.shown != session.outcome, session.outcome
    return Decision(message=brief(_HELD, report, _deciding(report)) if is_new and _deciding(report) else "")


def _deciding(report: Report) -> list[Finding]:
    return [found for found in report.findings if found.severity.value == report.verdict]


def _for_the_agent(report: Report) -> Iterable[Finding]:
    """A missing approval or service is not the agent's doing, nor is anything in a tree that it has not changed."""
    findings = (found for rung in report.rungs if rung.name not in APPROVALS for found in rung.findings)
    findings = (found for found in findings if found.rule != service_hold.RULE)
    return () if report.unchanged else (f for f in findings if f.severity is Severity.HOLD or f.rule in _FOR_THE_AGENT)


def _identity(found: Finding) -> str:
    # There is one finding of unexecuted code for each file, and its wording follows the lines that are left.
    wording = "" if found.rule == "proof/not-executed" else _VOLATILE.sub("", found.message)
    return digest(found.rule, found.path, wording)[:16]


def _outcome(report: Report) -> str:
    errors = [(rung.name, _VOLATILE.sub("", rung.summary)) for rung in report.rungs if rung.status is Status.ERROR]
    return digest(report.verdict, sorted(map(_identity, _deciding(report))), errors)
