"""Checks that a Django site passes its system checks. `migrate` and `runserver` refuse to start otherwise."""

from __future__ import annotations

import re

from gatekeeper.core.schema import build
from gatekeeper.core.text import one_line
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.django_project import how_to_set_up
from gatekeeper.rungs.smoke.import_runs import run_with_django
from gatekeeper.rungs.smoke.subject import Subject, line_of

# An error starts with its subject: "<class 'shop.admin.ItemAdmin'>: (admin.E108)" or "shop.Item.owner: (fields.E304)".
_LAST_NAME_OF_THE_SUBJECT = re.compile(r"(\w+)\W*: \(")


def check(subject: Subject) -> list[Finding] | None:
    if not (subject.changed_at_import and _is_a_site(subject, subject.head)):
        return None
    after = subject.on_head(lambda side: _errors(subject, side))
    before = _errors(subject, subject.base) if after and _is_a_site(subject, subject.base) else []
    return [_finding(subject, error) for error in after if error not in before]


def _is_a_site(subject: Subject, side: Project) -> bool:
    return bool(side.layout.manage_py and how_to_set_up(subject.python, side))


def _errors(subject: Subject, side: Project) -> list[str]:
    request = {"django": how_to_set_up(subject.python, side)}
    return build(list[str], run_with_django(subject, side, "django_checks.py", request).answer)


def _finding(subject: Subject, error: str) -> Finding:
    name = _LAST_NAME_OF_THE_SUBJECT.search(error)
    edited = (path for path in subject.touched_sources if name and "/migrations/" not in path)
    places = ((path, line_of(subject.head.tree, path, name[1] if name else "")) for path in edited)
    path, line = next((place for place in places if place[1]), (None, None))
    message = "Django's system check fails: " + one_line(error.partition("\n")[0], 400)
    return finding("smoke/system-check", message, path, line, detail=f"$ python manage.py check\n{error}")


def plant(project: Project) -> Tree | None:
    """Return the project with settings that register a check which always fails."""
    settings = project.mentioning(r"(?m)^INSTALLED_APPS *=") if project.layout.manage_py else []
    mistake = "from django.core import checks\n\nchecks.register(lambda **_: [checks.Error('planted')])"
    return project.with_appended(settings[0], mistake) if settings else None
