"""Plants one mistake for each smoke check that applies to the project, to see that it is reported."""

from __future__ import annotations

from gatekeeper.report import RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.smoke.rung import CHECKS, findings_of
from gatekeeper.rungs.smoke.subject import Subject


def in_smoke(context: Context) -> RungResult:
    project = context.project
    caught, missed = [], []
    for check in CHECKS:
        if (planted := check.plant(project)) is None:
            continue
        found = findings_of(check, Subject(context.executor, project, context.project_of(planted))) or []
        if any(each.rule != "smoke/not-checked" for each in found):
            caught.append(check.name)
        else:
            message = found[0].message if found else f"a mistake planted in {check.name} was not reported"
            fix = (
                found[0].fix
                if found
                else "install the project and its dependencies, and pass that environment as --python"
            )
            missed.append(finding("audit/blind-tool", message, fix=fix))
    if not (caught or missed):
        return RungResult.skipped("smoke", "the project has no package, lock file or migrations")
    return RungResult.of("smoke", f"caught a planted mistake in each of: {', '.join(caught)}", missed)
