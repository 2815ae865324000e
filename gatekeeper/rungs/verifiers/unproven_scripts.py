"""Reports the check scripts that no verifier's bad case depends on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from gatekeeper.project.scripts import interpreter_for
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.check_scripts import words_of_file
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.proving import Prover
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.sides import Sides
from gatekeeper.rungs.verifiers.verifier import Verifier


def verifiers_running(verifiers: Iterable[Verifier], script: str) -> list[Verifier]:
    runnable = (verifier for verifier in verifiers if verifier.runnable)
    return [each for each in runnable if script in each.programs or script in dependencies_of(each).own]


def check(prover: Prover, sides: Sides, scripts: Iterable[str]) -> Iterator[Finding]:
    for script in scripts:
        verifiers = verifiers_running(sides.head.values(), script)
        if any(proof.failures for proof in prover.proofs_of(verifiers)):
            continue  # a verifier that is not proven has findings of its own
        if _find_case_that_needs(prover.runner, verifiers, script) is None:
            yield _finding(script, verifiers)


def _find_case_that_needs(runner: Runner, verifiers: Sequence[Verifier], script: str) -> Case | None:
    """Return a bad case that is no longer rejected once the script is emptied, or None if all still are."""
    does_nothing = b"" if script.endswith(".py") else b"#!/bin/sh\n"
    for verifier in verifiers:
        emptied = verifier.layout.code.overlay({script: does_nothing})
        for case in verifier.bad:
            if not runner.ask_one(Question(verifier, case, tree=emptied)).rejected:
                return case
    return None


def _finding(script: str, verifiers: Sequence[Verifier]) -> Finding:
    message = f"check script {script} has no committed bad case"
    if verifiers:
        message += f": {verifiers[0].title} rejects its bad cases just as well without it"
    name = words_of_file(script).strip().replace(" ", "-")
    command = f"{interpreter_for(script)} {script}".strip()
    fix = (
        f"run `gatekeeper verifier new {name} --command '{command}'` and commit a case that it must reject; "
        "if it is not a check, list it under [verifiers] ignore"
    )
    return finding("verifiers/no-bad-case", message, script, fix=fix)
