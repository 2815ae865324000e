"""Checks that templates compile in the project's engine, and that the routes and templates which they name exist."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gatekeeper.core.schema import build
from gatekeeper.core.text import one_line
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.django_project import how_to_set_up
from gatekeeper.rungs.smoke.import_runs import run_with_django
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.rungs.smoke.what_to_import import can_import
from gatekeeper.syntax import templates
from gatekeeper.syntax.imports import imported_names
from gatekeeper.syntax.source import dotted, last_name

_USES_JINJA = r"(from|import) (jinja2|flask)\b|Jinja2Templates"
_MAKES_AN_ENGINE_OR_AN_APP = r"\b(Flask|FastAPI|Starlette|Jinja2Templates|\w*Environment)\("
_HAS_OWN_DELIMITERS = r"_start_string|line_statement_prefix"
# In a source file: an edit to it may take away what a template needs.
_OFFERS_SOMETHING = re.compile(
    r"urlpatterns|url_rule|Blueprint|Router|Route\(|@\w+\.(route|get|post|put|patch|delete)\("
    r"|\.filters\b|template_(filter|test)|Library\(|TEMPLATES|INSTALLED_APPS|" + _MAKES_AN_ENGINE_OR_AN_APP
)
_RENDERS = re.compile(r"django\.shortcuts\.render|django\.template\.loader\.render_to_string|flask\.render_template")
_MOST_MODULES = 20


@dataclass(frozen=True)
class Problem:
    path: str
    text: str
    line: int | None = None
    # The name that is missing, if code which did not run here could still provide it.
    route: str = ""
    filter: str = ""

    @property
    def cause(self) -> str:
        """The text without line numbers, which differ between the sides."""
        return re.sub(r"line \d+", "line", self.text)


@dataclass(frozen=True)
class Answer:
    """What runtime/compile_templates.py found on one side."""

    problems: tuple[Problem, ...] = ()
    error: str = ""  # why only the syntax of Jinja's templates could be checked


def check(subject: Subject) -> list[Finding] | None:
    head = subject.head
    edits_a_template = any(_is_template(subject.side_with(path), path) for path in subject.touched)
    if not (edits_a_template or _edits_what_templates_need(subject)) or not _templates(head):
        return None
    if not (_django_site(subject, head) or head.mentioning(_USES_JINJA)):
        return None
    after = _run(subject, head)
    before = _run(subject, subject.base) if after.problems and _templates(subject.base) else Answer()
    found = list(findings(subject, before, after))
    if after.error and edits_a_template:
        found.append(finding("smoke/not-checked", f"only the syntax of the templates was checked: {after.error}"))
    return found


def _edits_what_templates_need(change: ProjectChange) -> bool:
    """Whether the source may have lost a route or a filter, or names a template that it did not name before."""
    sides, paths = (change.base, change.head), change.touched_sources
    if any(_OFFERS_SOMETHING.search(side.tree.text(path)) for path in paths for side in sides):
        return True
    old_names, names = ({name for *_, name in _rendered(side, paths)} for side in sides)
    return bool(names - old_names)


def _is_template(side: Project, path: str) -> bool:
    is_for_checks = side.layout.is_test(path) or side.layout.is_verifier(path)
    return not is_for_checks and not path.endswith(".py") and templates.may_be_one(side.tree, path)


def _templates(side: Project) -> list[str]:
    side.tree.load(path for path in side.tree.files if templates.has_a_fitting_name(path))
    return [path for path in side.tree.files if _is_template(side, path) and templates.has_tags(side.tree, path)]


def _rendered(side: Project, paths: Iterable[str]) -> Iterator[tuple[str, int, str]]:
    """Yield the path, the line and the name of each template that a view names in a string."""
    for file in filter(None, map(side.file, side.mentioning(r"render|TemplateResponse|template_name", paths))):
        renders = {name for name, origin in imported_names(file) if _RENDERS.fullmatch(origin)}
        for node in file.parents:
            values: list[ast.expr] = []
            if isinstance(node, ast.Call) and (dotted(node) in renders or last_name(node) == "TemplateResponse"):
                values = node.args[:2]
            elif isinstance(node, ast.Assign) and dotted(node.targets[0]) == "template_name":
                values = [node.value] if isinstance(file.parents[node], ast.ClassDef) else []
            for value in values:
                if isinstance(value, ast.Constant) and re.fullmatch(r"[\w./-]+\.\w+", str(value.value)):
                    yield file.path, value.lineno, str(value.value)


def _django_site(subject: Subject, side: Project) -> dict[str, object] | None:
    """Return how to set Django up, if there are real settings. Made-up ones know of no engine and no route."""
    how = how_to_set_up(subject.python, side)
    return how if how and (how["manage_py"] or how["settings"]) else None


def _run(subject: Subject, side: Project) -> Answer:
    paths, users = _templates(side), side.mentioning(_USES_JINJA)
    makers = [path for path in side.mentioning(_MAKES_AN_ENGINE_OR_AN_APP) if users and can_import(side, path)]
    has_usual_syntax = not side.mentioning(_HAS_OWN_DELIMITERS, users)
    request = {
        "paths": paths,
        "django": _django_site(subject, side),
        "rendered": list(_rendered(side, filter(side.is_product, side.sources))),
        "modules": [side.module_of(path) for path in makers[:_MOST_MODULES]],
        "surely_jinja": _named_in(side, users, paths) if has_usual_syntax else [],
    }
    return build(Answer, run_with_django(subject, side, "compile_templates.py", request).answer)


def _named_in(side: Project, modules: list[str], paths: list[str]) -> list[str]:
    """Return those of the templates whose file name one of the modules has in a string."""
    source = "\n".join(map(side.tree.text, modules))
    return [path for path in paths if re.search(rf"""["'/]{re.escape(posixpath.basename(path))}["']""", source)]


def findings(change: ProjectChange, before: Answer, after: Answer) -> Iterator[Finding]:
    """Yield one finding for each cause that the base did not have in that template."""
    old = {(each.path, each.cause) for each in before.problems}
    by_cause: dict[str, list[Problem]] = {}
    for problem in after.problems:
        if (change.old_path(problem.path), problem.cause) not in old:
            by_cause.setdefault(problem.cause, []).append(problem)
    for first, *others in by_cause.values():
        text = one_line(first.text)
        detail = "\n".join(dict.fromkeys(f"also in {each.path}:{each.line}" for each in others))
        was_missing_before = any(each.cause == first.cause for each in before.problems) and first.route
        if was_missing_before or _may_be_provided(change.head, first):
            message = f"could not check this template: {text} here, but other settings or later code may provide it"
            yield finding("smoke/not-checked", message, first.path, first.line, fix="render it in a test")
        else:
            message = f"the template cannot be rendered: {text}"
            yield finding("smoke/broken-template", message, first.path, first.line, detail=detail)


def _may_be_provided(head: Project, problem: Problem) -> bool:
    """Whether the source defines the missing name, perhaps only under a setting, or when the server starts."""
    if route := re.escape(problem.route):
        decorated = rf"@\w+\.(route|get|post)\(.*\n(\s*@.*\n)*\s*(async )?def {route}\("
        return bool(head.mentioning(rf"""(name|endpoint) *= *["']{route}["']|{decorated}"""))
    name = re.escape(problem.filter)
    return bool(name and head.mentioning(rf"""(filters|tests)(\[["']{name}["']|\.update\()"""))


def plant(project: Project) -> Tree | None:
    """Return the project with an unclosed tag in a template that its source names."""
    users = project.mentioning(r"(from|import) django" if project.layout.manage_py else _USES_JINJA)
    named = _named_in(project, users, _templates(project)) if users else []
    return project.with_appended(named[0], "{% if plant %}") if named else None
