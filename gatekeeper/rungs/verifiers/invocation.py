"""Puts one question to a verifier in a session: it places the case, builds the command, and reads what happened."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gatekeeper.core.text import one_line
from gatekeeper.project.scripts import interpreter_for, is_python
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers.answer import Answer, Decision, TestOutcomes
from gatekeeper.rungs.verifiers.cases import Case, suffix_of
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.output import MOST_OUTPUT_MB, Output, interpret, plain_text
from gatekeeper.rungs.verifiers.question import NEUTRAL_NAME, Edit, Question
from gatekeeper.rungs.verifiers.settings import CASE
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.runtime.site.gatekeeper_runtime.events import UNKNOWN_ADDRESS
from gatekeeper.system.sandbox import NetworkControl
from gatekeeper.system.user import acting_as
from gatekeeper.testing.command import SPARE, Command, runtime_script
from gatekeeper.testing.experiment import Record
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.session import Recorder, Session
from gatekeeper.trial.access import Access
from gatekeeper.trial.copy import remove
from gatekeeper.trial.host import Host
from gatekeeper.trial.trial import Trial

_SHELL = shutil.which("bash") or "/bin/sh"
_SAFE_IN_A_SHELL = re.compile(r"\w[\w./-]*")
# Stricter readings first: a patch is data that people edit, and the code around it drifts.
_WAYS_TO_APPLY = ((), ("--recount", "--ignore-whitespace", "--unidiff-zero", "-C1"), ("--recount", "-p0"))
_LINE_OF_A_TRACEBACK = re.compile(r'File "(.*)", line (\d+)')
_UNITTEST_FAILURE = re.compile(r"^(?:FAIL|ERROR): (\w+) \(([\w.]+?)\.(\w+)(?:\.\1)?\)", re.MULTILINE)
# Programs cut their messages to the terminal's width, and pytest puts a test's id and its error on one line.
_COLUMNS = "200"
_COLUMNS_FOR_TESTS = "300"


@dataclass(frozen=True)
class Tools:
    """What Gatekeeper provides for a verifier's command."""

    programs: Path  # see `make_programs_folder`
    lent_pytest: str  # a folder for PYTHONPATH, if the project has no pytest and one is needed


def make_programs_folder(host: Host) -> Path:
    """Make a folder for the front of PATH, in which `python` starts the project's interpreter.

    It also has pytest, mypy and ruff, where the project's environment has no such command.
    """
    folder, python = host.folder("verifier-programs"), host.python
    commands = {"python": [python.executable], "python3": [python.executable]}
    for tool in ("pytest", "mypy", "ruff"):
        if not shutil.which(tool, path=os.path.dirname(python.executable)):
            # Our pytest is lent to the project's interpreter. Our other tools run in our own.
            interpreter = python.executable if tool in python.modules or tool == "pytest" else sys.executable
            commands[tool] = [interpreter, "-m", tool]
    with acting_as(host.user):
        for name, words in commands.items():
            remove(folder / name)
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
            (folder / name).chmod(0o755)
    return folder


def invoke(session: Session, question: Question, tools: Tools) -> Answer:
    trial, verifier = session.trial, question.verifier
    if verifier.whole_tree and (error := _prepare_tree(session, question)):
        return Answer.of(Decision.UNUSABLE, error)
    arguments = _arguments(trial, verifier, "" if verifier.whole_tree else _place_result(trial, question))
    control = session.network_control
    if control is NetworkControl.NONE and arguments[0] != trial.host.python.executable:
        unguarded = Answer.of(Decision.BLOCKED, "this machine can keep only Python from your services")
        return replace(unguarded, refused=frozenset({UNKNOWN_ADDRESS}))
    run = session.run(_command(question, arguments, tools), _recorder(question, trial.access))
    answer = interpret(verifier, _output(trial, run))
    answer = replace(answer, refused=_refused_addresses(run, answer, control))
    return _with_trace(answer, run, verifier.tree) if question.traced else answer


def _prepare_tree(session: Session, question: Question) -> str:
    """Make the copy what a repository-wide verifier is to judge. Return the reason if that cannot be done."""
    if case := question.case:
        if not case.is_folder and (error := _apply_patch(session, case)):  # a folder is part of the tree already
            return error
        if question.edit:
            _edit_in_place(session.trial, case, question.edit)
    session.stage_files()
    return ""


def _apply_patch(session: Session, case: Case) -> str:
    """Apply the case to the copy. Return "" on success, and else the reason why it cannot be applied."""
    if not case.is_patch:
        return "a repository-wide verifier takes a .patch file, or a folder of files to lay over the tree"
    patch = (case.data or b"").removesuffix(b"\n") + b"\n"
    outside_git = {"GIT_DIR": f"{SPARE}/none"}  # so that paths start at the project
    errors = []
    for flags in _WAYS_TO_APPLY:
        done = session.run(Command(["git", "apply", *flags], stdin=patch, variables=outside_git))
        if done.code == 0:
            return ""
        errors.append(done.output)
    return f"the patch does not apply: {one_line(errors[0])}"


def _edit_in_place(trial: Trial, case: Case, edit: Edit) -> None:
    """Apply `edit` to the files that the case altered. Executable ones are skipped, or their shebang could break."""
    for path in (trial.root / name for name in case.altered):
        is_in_the_copy = path.resolve().is_relative_to(trial.root.resolve())
        if is_in_the_copy and (data := trial.read(path)) and not os.access(path, os.X_OK):
            trial.write(path, edit(data))


def _place_result(trial: Trial, question: Question) -> str:
    """Put the result where the verifier will read it, and return that path, which a shell cannot read as code."""
    at, case = question.at, question.case
    if not at:
        assert case, "a verifier of results is always asked about a case or a path"
        return str(_write_case(trial, case, question.edit))
    if question.verifier.settings.command and not _SAFE_IN_A_SHELL.fullmatch(at):
        link = _empty_place(trial, suffix_of(at))
        with acting_as(trial.host.user):
            link.symlink_to(trial.root / at)
        return str(link)
    return f"./{at}" if at.startswith("-") else at


def _write_case(trial: Trial, case: Case, edit: Edit | None) -> Path:
    place = _empty_place(trial, case.suffix)
    if case.is_folder:
        with acting_as(trial.host.user):
            place.mkdir()
    for inner, file in case.files.items():
        written = trial.write(place / inner, edit(file.data) if edit else file.data)
        with acting_as(trial.host.user):
            written.chmod(0o755 if file.executable else 0o644)
    return place


def _empty_place(trial: Trial, suffix: str) -> Path:
    """Empty the spare folder beside the copy, and return a path in it with a neutral name."""
    with acting_as(trial.host.user):
        for old in trial.spare.iterdir():
            remove(old)
    return trial.spare / (NEUTRAL_NAME + suffix)


def _arguments(trial: Trial, verifier: Verifier, result_path: str) -> list[str]:
    settings, python = verifier.settings, trial.host.python
    if settings.command:
        return [_SHELL, "-c", settings.command.replace(CASE, shlex.quote(result_path))]
    if settings.function:
        return runtime_script(python, "call_verifier.py", settings.function, result_path)
    script = verifier.programs[0]
    if is_python(verifier.tree, script):
        return [python.executable, str(trial.root / script), result_path]
    shebang = re.match(r"#!(.*)", verifier.tree.text(script))
    interpreter = shebang[1] if shebang else interpreter_for(script).replace("bash", _SHELL)
    # Through a shell, so that a missing interpreter is its exit 127: a crash of the verifier, not of the gate.
    return ["/bin/sh", "-c", 'exec "$@"', "sh", *interpreter.split(), f"./{script}", result_path]


def _command(question: Question, arguments: list[str], tools: Tools) -> Command:
    verifier = question.verifier
    variables = {"PYTHONHASHSEED": str(question.seed), "PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1"}
    if dependencies_of(verifier).runs_tests:
        variables["COLUMNS"] = _COLUMNS_FOR_TESTS
    return Command(
        arguments,
        timeout=verifier.settings.timeout,
        most_output=MOST_OUTPUT_MB * 2**20,
        variables=variables,
        default_variables={"COLUMNS": _COLUMNS},
        import_roots=verifier.roots,
        more_python_path=[tools.lent_pytest] if tools.lent_pytest else [],
        program_folders=[str(tools.programs)],
    )


def _recorder(question: Question, access: Access) -> Recorder | None:
    layout = question.verifier.layout
    if not question.traced:
        # Outside the sandbox the recorder lists the outside files that were read, which a cached report depends on.
        return Recorder(layout, Record()) if access is Access.FULL else None
    if dependencies_of(question.verifier).runs_tests:
        return Recorder(layout, Record(), test_results=True)
    return Recorder(layout, Record(every_line=True))


def _output(trial: Trial, run: Observations) -> Output:
    def without_temporary_paths(data: bytes) -> str:
        return trial.relative(plain_text(data).replace(f"{trial.spare}/", ""))

    stdout, stderr = map(without_temporary_paths, (run.stdout, run.stderr))
    return Output(run.code, stdout, stderr, run.timed_out, run.flooded)


def _refused_addresses(run: Observations, answer: Answer, control: NetworkControl | None) -> frozenset[str]:
    """Return the addresses that the sandbox refused.

    If this sandbox cannot list them, and the output shows a denial, the result is `UNKNOWN_ADDRESS`.
    """
    if refused := run.refused():
        return frozenset(refused)
    may_refuse_unseen = control not in (None, NetworkControl.BY_ADDRESS)
    return frozenset({UNKNOWN_ADDRESS}) if may_refuse_unseen and answer.was_denied else frozenset()


def _with_trace(answer: Answer, run: Observations, tree: Tree) -> Answer:
    raised = frozenset((path, int(line)) for path, line in _LINE_OF_A_TRACEBACK.findall(run.output))
    failures = {test: result for test, result in run.results.items() if result.failed}
    tests = TestOutcomes(
        passed=frozenset(run.passed),
        failed=frozenset(failures or _unittest_failures(run.output, tree)),
        failed_assertion=frozenset(test for test, result in failures.items() if result.failed_assertion),
        broken=frozenset(test for test, result in failures.items() if result.uses_an_undefined_name),
        from_pytest=bool(run.passed or failures),
    )
    return replace(answer, executed=frozenset(run.reached()), raised=raised, tests=tests)


def _unittest_failures(output: str, tree: Tree) -> Iterator[str]:
    """The tests that `python -m unittest` lists as failed, by the ids that pytest gives them."""
    for method, module, class_name in _UNITTEST_FAILURE.findall(output):
        ending = f"/{module.replace('.', '/')}.py"
        yield from (f"{path}::{class_name}::{method}" for path in tree.files if f"/{path}".endswith(ending))
