"""Checks whether the sources that a verifier was written from have changed since."""

from __future__ import annotations

from collections.abc import Iterator

from gatekeeper.audit import pins
from gatekeeper.audit.evidence import Evidence
from gatekeeper.audit.history import UNSHALLOW, History, concluded
from gatekeeper.core.text import count
from gatekeeper.errors import GateError
from gatekeeper.repo import globs
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.verifier import PIN, Verifier
from gatekeeper.testing.executor import Executor


def check(context: Context, evidence: Evidence) -> RungResult:
    verifiers = [verifier for verifier in context.verifiers.sides.head.values() if verifier.settings.sources]
    if not verifiers:
        return RungResult.skipped("sources", "no verifier lists its `sources`")
    unknown: list[str] = []
    findings: list[Finding] = []
    for verifier in verifiers:
        findings += _files(evidence.history, verifier, unknown)
        findings += _elsewhere(evidence.history, context.executor, verifier, unknown)
    total = count(sum(len(verifier.settings.sources) for verifier in verifiers), "source")
    return concluded(
        "sources", f"{len(findings)} to look at, of {total}" if findings else f"{total} unchanged", findings, unknown
    )


def _fix(verifier: Verifier) -> str:
    return f"update the verifier, or run `gatekeeper verifier pin {verifier.name}` if it is still right"


def _files(history: History, verifier: Verifier, unknown: list[str]) -> Iterator[Finding]:
    pin, patterns = pins.read(verifier), verifier.settings.source_files
    own = {*verifier.paths, *dependencies_of(verifier).own} - {f"{verifier.folder}/{PIN}"}
    revised = history.last(path for path in own if not globs.covers(patterns, path))
    who = f"verifier '{verifier.name}'"
    for pattern in patterns:
        paths = pins.files(verifier, pattern)
        if not paths:
            since = history.since(history.vacated(pattern) or history.last([verifier.settings_path]))
            fix = f"correct `sources` in {verifier.settings_path}, and check that the verifier is still right"
            yield finding(
                "audit/source-moved", f"{pattern}, a source of {who}, is gone {since}", verifier.settings_path, fix=fix
            )
        for path in paths:
            changed, pinned = history.last([path]), pin and pin.sources.get(path)
            if pinned == pins.file_digest(verifier, path):
                continue
            if changed > revised:
                message = f"{path}, a source of {who}, changed in {changed}; the verifier last did in {revised}"
                yield finding("audit/source-moved", message, path, fix=_fix(verifier))
            elif revised == history.cut:
                unknown.append(f"cannot tell whether {path} changed after {who}; {UNSHALLOW}")


def _elsewhere(history: History, executor: Executor, verifier: Verifier, unknown: list[str]) -> Iterator[Finding]:
    pin, place = pins.read(verifier), verifier.settings_path
    for source in pins.elsewhere(verifier):
        what = f"{pins.key(source)}, a source of verifier '{verifier.name}',"
        try:
            digest = pins.fetch(executor, verifier, source)
        except GateError as error:
            unknown.append(str(error))
            continue
        if pin is None or pins.key(source) not in pin.sources:
            message = f"{what} has had no pinned digest {history.since(history.last([place]))}"
            fix = f"read it, then run `gatekeeper verifier pin {verifier.name}` and commit {PIN}"
            yield finding("audit/source-unpinned", message, place, fix=fix)
        elif digest != pin.sources[pins.key(source)]:
            message = f"{what} has changed since it was pinned on {pin.date}"
            fix = f"read it, update the verifier, then run `gatekeeper verifier pin {verifier.name}`"
            yield finding("audit/remote-source-moved", message, place, fix=fix)
