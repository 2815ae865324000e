"""Chooses the settings that judge a change: the base's, unless the change fixes or must replace them."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from gatekeeper.core.settings import Config
from gatekeeper.engine.ladder import Progress, climb, stopped_at
from gatekeeper.errors import UsageError
from gatekeeper.repo import settings_file
from gatekeeper.repo.change import Change
from gatekeeper.report import Finding, RungResult, Status
from gatekeeper.rules import finding, headlines
from gatekeeper.rungs.context import Context, Options, open_context


@dataclass(frozen=True)
class Policy:
    ruling: Config  # the base's, unless those are broken
    proposed: Config | None = None  # the head's, where they differ and could decide instead
    objection: Finding | None = None  # to the change of settings itself

    @classmethod
    def of(cls, change: Change, chosen: Path | None = None) -> Policy:
        """`chosen` is the file that --config names.

        Raises UsageError when the base's settings are broken and the change does not fix them.
        """
        if chosen:
            try:
                return cls(settings_file.parse(chosen.read_bytes(), str(chosen)))
            except OSError as error:
                raise UsageError(f"--config: cannot read {chosen}: {error.strerror}") from None
        before, after = settings_file.sources(change.base), settings_file.sources(change.head)
        path = next((path for path in {**after, **before} if before.get(path) != after.get(path)), None)
        if path is None:
            return cls(settings_file.load(change.base))
        try:
            base = settings_file.load(change.base)
        except UsageError as error:
            message = f"the change fixes Gatekeeper's settings, which are broken on the base ({error})"
            repair = finding("integrity/gate-changed", message, path, fix="have a person approve the repaired settings")
            return cls(replace(settings_file.load(change.head), sandbox=Config().sandbox), None, repair)
        try:
            head = settings_file.load(change.head)
        except UsageError as error:
            return cls(base, None, finding("integrity/broken-settings", str(error), path))
        if head == base:
            return cls(base)
        tables = ", ".join(name for name in vars(base) if getattr(base, name) != getattr(head, name))
        return cls(base, head, finding("integrity/gate-changed", f"Gatekeeper's settings changed: {tables}", path))

    def climb(self, context: Context, progress: Progress) -> tuple[tuple[RungResult, ...], Context]:
        """Run the deterministic rungs under the ruling settings, or under the proposed ones if only those pass.

        `context` has the ruling settings. Returns the results, and the context that they came from.
        """
        results = climb(context, progress)
        objection = self.objection
        if objection is None:
            return results, context
        if self.proposed and (stopper := stopped_at(results)):
            # A change cannot widen its own sandbox: the harm would be done before a person saw the hold.
            other = context.with_config(replace(self.proposed, sandbox=self.ruling.sandbox))
            second = climb(other, progress)
            if not stopped_at(second):
                stopped = next(result for result in results if result.name == stopper)
                reasons = [stopped.summary, *(found.message for found in stopped.findings[:20])]
                message = f"{objection.message}; under the base's settings the change is stopped at {stopper}"
                objection = replace(objection, message=message, detail="\n".join(reasons))
                results, context = second, other
        # Added after [severity] is applied, so that a change of settings cannot switch off its own review.
        objection = replace(objection, path=context.change.to_root(objection.path or ""))
        return tuple(_with(result, objection) if result.name == "integrity" else result for result in results), context


def open_ruled(options: Options, change: Change | None = None) -> AbstractContextManager[Context]:
    """A context under the settings that judge the change."""
    return open_context(options, change, lambda opened: Policy.of(opened, options.config).ruling)


def _with(result: RungResult, objection: Finding) -> RungResult:
    marked = result.with_findings((objection, *result.findings))
    return marked if result.status is Status.ERROR else replace(marked, summary=headlines.summary(marked.findings))
