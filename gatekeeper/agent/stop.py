"""Decides whether an agent that wants to end its turn may do so, whichever agent it is."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field, replace

from gatekeeper.agent.event import Event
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
_FAILED_BEFORE = "Gatekeeper: the change does not pass. It failed in the same way before this conversation."
_OLD_ONES_LEFT_OUT = "Findings from before this conversation are not listed; leave them, unless they are your task."
_UNDECIDED = "Gatekeeper could not decide. If your change is the cause, fix it; if not, say so."
_HELD = "Gatekeeper: hold. A person must decide on this change; it needs an approval to merge."
_HELD_FOR_THE_AGENT = (
    "Gatekeeper: hold. This needs a person's approval to merge. If you did not mean it, undo it. "
    "If you did, leave it, and explain it to the user in your last message."
)
_LACKS_EVIDENCE = (
    "Gatekeeper: your edits pass, but cannot merge without a person, because some lack evidence. Add tests for those "
    "that belong to your task, and tell the user of any that you leave. This will not be sent again."
)
_UNVERIFIED = "human/unverified"
_WARNED = (
    "Gatekeeper: your edits pass, with warnings that you can clear. Fix those that belong to your task, "
    "and tell the user of any that you leave. They will not be sent again."
)


@dataclass(frozen=True)
class Checked:
    """The gate's result at the end of a turn."""

    whole: Report
    new: Report  # the same, without what was there before the conversation
    base_option: str = ""  # the `--base` with which `gatekeeper check` gives `whole`, if it needs one

    @classmethod
    def all_new(cls, report: Report) -> Checked:
        return cls(report, report)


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
    shown: str = ""  # a digest of the last hold or old failure that the person was told of


def decide(checked: Checked, stop: Event, memory: Cache, repeats: int, only_failures: bool = False) -> Decision:
    """The agent is sent back only for what is new. The person is told of the rest too."""
    whole, new = map(service_hold.for_an_agent, (checked.whole, checked.new))
    checked = replace(checked, whole=whole, new=new)
    entry = memory.entry("conversation", stop.session_id, most_kept=MOST_CONVERSATIONS)
    session = _Session(**entry.get() or {})
    outcome = _outcome(new)
    if session.continued and not stop.continued:  # a new turn
        session.times = session.rounds = 0
    session.times = session.times + 1 if outcome == session.outcome else 1
    session.outcome, session.continued = outcome, stop.continued
    entry.put(asdict(session))
    # With nowhere to count, one round a turn is all that is safe.
    can_count = entry.get() == asdict(session)
    may_go_on = session.rounds < max(MOST_ROUNDS, repeats) if can_count else not stop.continued
    if new.verdict in (Verdict.FAIL, Verdict.ERROR):
        decision = _on_failure(checked, session, may_go_on, repeats)
    else:
        decision = _on_hold_or_pass(checked, session, may_go_on and not only_failures)
    session.rounds = session.rounds + 1 if decision.send_back else 0
    entry.put(asdict(session))
    return decision


def concerns_the_agent(found: Finding) -> bool:
    """Whether an agent that caused this finding is sent back for it. A missing approval or service is not its doing."""
    if found.rule == _UNVERIFIED:
        return True
    if found.rule == service_hold.RULE or found.rule.partition("/")[0] in APPROVALS:
        return False
    return found.severity is not Severity.WARN or found.rule in _FOR_THE_AGENT


def _on_failure(checked: Checked, session: _Session, may_go_on: bool, repeats: int) -> Decision:
    report = checked.new
    opening, allowed = (_FAILED, repeats) if report.verdict is Verdict.FAIL else (_UNDECIDED, 1)
    if may_go_on and session.times <= allowed:
        return _sending_back(opening, checked, _deciding(report))
    again = f"the same {report.verdict} again" if session.times > 1 else f"one more {report.verdict}"
    stuck = f"Gatekeeper: {again}, so the loop ends here. The change does not pass."
    return Decision(message=brief(stuck, report, _deciding(report), checked.base_option))


def _on_hold_or_pass(checked: Checked, session: _Session, may_go_on: bool) -> Decision:
    whole, new = checked.whole, checked.new
    # Nothing in a tree that equals its base is the agent's doing.
    own = () if new.unchanged else filter(concerns_the_agent, new.findings)
    news = [found for found in own if _identity(found) not in session.sent]
    if news and may_go_on:
        session.sent += map(_identity, news)
        return _sending_back(_opening_for(news), checked, news)
    outcome = digest(_outcome(whole), _outcome(new))
    was_shown, session.shown = session.shown == outcome, outcome
    blocking = [*_deciding(whole), *_deciding(new)]
    if was_shown or not (blocking or whole.verdict is Verdict.ERROR):
        return Decision()
    opening = _HELD if whole.verdict is Verdict.HOLD else _FAILED_BEFORE
    return Decision(message=brief(opening, whole, blocking, checked.base_option))


def _sending_back(opening: str, checked: Checked, findings: list[Finding]) -> Decision:
    if not set(_deciding(checked.whole)) <= set(checked.new.findings):
        opening = f"{opening} {_OLD_ONES_LEFT_OUT}"
    return Decision(True, brief(opening, checked.new, findings, checked.base_option))


def _opening_for(news: list[Finding]) -> str:
    if any(found.severity is Severity.HOLD and found.rule != _UNVERIFIED for found in news):
        return _HELD_FOR_THE_AGENT
    return _LACKS_EVIDENCE if any(found.rule == _UNVERIFIED for found in news) else _WARNED


def _deciding(report: Report) -> list[Finding]:
    return [found for found in report.findings if found.severity.value == report.verdict]


def _identity(found: Finding) -> str:
    # There is one finding of unexecuted code for each file, and its wording follows the lines that are left.
    wording = "" if found.rule in ("proof/not-executed", _UNVERIFIED) else _VOLATILE.sub("", found.message)
    return digest(found.rule, found.path, wording)[:16]


def _outcome(report: Report) -> str:
    errors = [(rung.name, _VOLATILE.sub("", rung.summary)) for rung in report.rungs if rung.status is Status.ERROR]
    return digest(report.verdict, sorted(map(_identity, _deciding(report))), errors)
