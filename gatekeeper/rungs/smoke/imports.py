"""Checks that changed modules, the modules that import them, and the entry points still load."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import ignored_modules, what_to_import
from gatekeeper.rungs.smoke.django_project import how_to_set_up
from gatekeeper.rungs.smoke.import_failures import ANOTHER_PLATFORM
from gatekeeper.rungs.smoke.import_runs import DJANGO_SETUP, DJANGO_SITE, Outcome, load, stand_ins_for_django
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject
from gatekeeper.rungs.smoke.what_to_import import Origin, Targets

_DJANGO_TARGETS = (DJANGO_SETUP, DJANGO_SITE)
_GRAVEST_FIRST = ("smoke/import", "smoke/new-requirement", "smoke/not-checked")


def check(subject: Subject) -> list[Finding] | None:
    targets = what_to_import.choose(subject)
    manage_py = subject.head.layout.manage_py
    if manage_py and what_to_import.changed_modules(subject) and how_to_set_up(subject.python, subject.head):
        targets.rest[DJANGO_SITE] = Origin("the Django site", manage_py)
    ignored = list(ignored_modules.findings(subject))
    if not (targets.first or targets.rest):
        return ignored or None
    return [*ignored, *_load_on_both_sides(subject, targets)]


def _load_on_both_sides(subject: Subject, targets: Targets) -> list[Finding]:
    """Import the targets on the head, try those that fail on the base, and return the findings for new failures."""
    first, rest = list(targets.first), list(targets.rest)
    after = subject.on_head(lambda side: load(subject, side, first, rest, {}))
    # What the base's settings need too is no part of the change, and must not keep the rest from being checked.
    variables = stand_ins_for_django(subject, subject.base) if DJANGO_SETUP in after else {}
    if variables:
        after = load(subject, subject.head, first, rest, variables)
    if not after:
        return []
    django = Origin("the Django project", subject.head.layout.manage_py or "")
    origins = {**targets.first, **targets.rest, DJANGO_SETUP: django}
    tried = _to_try_on_base(subject, origins, after)
    before = load(subject, subject.base, [], sorted(tried - {DJANGO_SETUP}), variables) if tried else {}
    return list(Comparison(subject, origins, after, tried, before).findings())


def _to_try_on_base(subject: Subject, origins: Mapping[str, Origin], failed: Mapping[str, Outcome]) -> set[str]:
    """The targets that failed and the modules in which they did, as far as the base has them."""
    targets = {_target_on_base(subject, target, origins[target]) for target in failed}
    targets |= {_module_on_base(subject, each.failure.path) for each in failed.values() if each.failure.path}
    was_django = how_to_set_up(subject.python, subject.base) is not None
    return {
        target
        for target in targets
        if target.partition(":")[0] in subject.base.modules or (target in _DJANGO_TARGETS and was_django)
    }


def _module_on_base(change: ProjectChange, path: str) -> str:
    return change.base.module_of(change.old_path(path))


def _target_on_base(change: ProjectChange, target: str, origin: Origin) -> str:
    return _module_on_base(change, origin.path) if origin.is_module else target


@dataclass(frozen=True)
class Comparison:
    """Decides which of the head's failed imports are the change's fault."""

    change: ProjectChange
    origins: Mapping[str, Origin]
    after: Mapping[str, Outcome]  # the targets that failed on the head
    tried_on_base: Collection[str]
    before: Mapping[str, Outcome]  # those of them that failed there

    def findings(self) -> Iterator[Finding]:
        """Yield one finding for each error, however many targets it stops."""
        django = self.before.get(DJANGO_SETUP)
        if django and not _is_new_mistake(self.after.get(DJANGO_SETUP), django):
            raise CannotCheck(f"Django cannot be set up on the base: {django.failure}", django.failure.traceback)
        rules = {target: rule for target in self.after if (rule := self._rule_for(target))}
        by_error: dict[str, list[str]] = {}
        for target in rules:
            by_error.setdefault(str(self.after[target].failure), []).append(target)
        for targets in by_error.values():
            gravest = min((rules[target] for target in targets), key=_GRAVEST_FIRST.index)
            yield self._finding(gravest, targets)

    def _rule_for(self, target: str) -> str | None:
        """Return the rule that a failed target breaks, or None if there is nothing to report.

        - It loaded on the base: `new-requirement` if it now lacks something that could be provided, and else `import`.
        - It has a mistake that the base did not have: `import`.
        - It lacks something that could be provided, and is Django or a touched file: `not-checked`.
        """
        needs = self.after[target].needs
        origin = self.origins[target]
        old_target = _target_on_base(self.change, target, origin)
        could_be_provided = bool(needs) and needs != ANOTHER_PLATFORM
        loaded_before = old_target in self.tried_on_base and old_target not in self.before
        if loaded_before:
            return "smoke/new-requirement" if could_be_provided else "smoke/import"
        if not needs and not self._is_old_mistake(target, self.before.get(old_target)):
            return "smoke/import"
        if could_be_provided and (target in _DJANGO_TARGETS or origin.path in self.change.touched):
            return "smoke/not-checked"
        return None

    def _is_old_mistake(self, target: str, on_base: Outcome | None) -> bool:
        """Whether the base had this mistake too. The target failed on the base, or the base does not have it."""
        outcome = self.after[target]
        if on_base and _is_new_mistake(outcome, on_base):
            return False
        if self.origins[target].is_module or target in _DJANGO_TARGETS:
            base_had_same_error = any(str(old.failure) == str(outcome.failure) for old in self.before.values())
            return on_base is not None or base_had_same_error
        return _is_named_in(self.change.base, target)

    def _finding(self, rule: str, targets: Sequence[str]) -> Finding:
        failure, needs = self.after[targets[0]]
        origin = self.origins[targets[0]]
        path, line = (failure.path, failure.line) if failure.path else (origin.path, origin.line)
        what = name_some(list(dict.fromkeys(self.origins[target].what for target in targets)))
        message = {
            "smoke/import": f"{what} cannot be loaded: {failure}",
            "smoke/new-requirement": f"{what} can no longer be loaded without {needs}: {failure}",
            "smoke/not-checked": f"could not check that {what} can be loaded, for lack of {needs}: {failure}",
        }[rule]
        detail = f"$ {_command_that_loads(targets[0])}\n{failure.traceback}"
        return finding(rule, message, path or None, line, detail=detail)


def _is_new_mistake(on_head: Outcome | None, on_base: Outcome) -> bool:
    """Whether the base only lacked something from outside, while the head fails whatever it is given."""
    return bool(on_head and on_base.needs and not on_head.needs)


def _is_named_in(side: Project, target: str) -> bool:
    """Whether an entry point or an import there names this target, although it may never have loaded."""
    module, _, name = target.partition(":")
    if any(entry.target == target for entry in side.entry_points):
        return True
    return any(each.module == module and each.name == name for _, each in side.importers([module]))


def _command_that_loads(target: str) -> str:
    if target in _DJANGO_TARGETS:
        return "python manage.py check"
    module, _, attribute = target.partition(":")
    statement = f"from {module} import {attribute.partition('.')[0]}" if attribute else f"import {module}"
    return f"python -c {shlex.quote(statement)}"


def plant(project: Project) -> Tree | None:
    """Return the project with an import of a name that does not exist, at the end of its first module."""
    paths = (path for _, path in sorted(project.modules.items()) if what_to_import.can_import(project, path))
    if path := next(paths, None):
        return project.with_appended(path, f"from {project.module_of(path)} import gatekeeper_planted_name")
    return None
