"""Runs verifiers in throw-away copies, where neither a case's name nor its folder shows the expected answer."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gatekeeper.core.text import one_line
from gatekeeper.repo.tree import EXECUTABLE, FILE, Entry, Tree
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import kept_answers, shell
from gatekeeper.rungs.verifiers.answer import MOST_OUTPUT, Answer, Decision, TestOutcomes, interpret
from gatekeeper.rungs.verifiers.cases import Case, suffix_of
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.kept_answers import KeptAnswers, Reads
from gatekeeper.rungs.verifiers.sandbox_effects import SandboxEffects
from gatekeeper.rungs.verifiers.settings import CASE
from gatekeeper.rungs.verifiers.verifier import Verifier, is_python
from gatekeeper.runtime.site.gatekeeper_runtime.events import UNKNOWN_ADDRESS
from gatekeeper.system import cancellation, sandbox
from gatekeeper.system.cache import digest
from gatekeeper.system.sandbox import NetworkControl
from gatekeeper.system.user import acting_as
from gatekeeper.testing import recording
from gatekeeper.testing.experiment import Record
from gatekeeper.testing.observations import Observations
from gatekeeper.trial.access import Access
from gatekeeper.trial.copy import remove
from gatekeeper.trial.interpreter import RUNTIME
from gatekeeper.trial.trial import Trial
from gatekeeper.trial.unchecked import Need

NEUTRAL_NAME = "result"
_SHELL = shutil.which("bash") or "/bin/sh"
_PLAIN_PATH = re.compile(r"\w[\w./-]*")
# Stricter readings first: a patch is data that people edit, and the code around it drifts.
_WAYS_TO_APPLY = ((), ("--recount", "--ignore-whitespace", "--unidiff-zero", "-C1"), ("--recount", "-p0"))


@dataclass(frozen=True)
class Question:
    """With neither `case` nor `at`, it is about the whole tree."""

    verifier: Verifier
    case: Case | None = None
    at: str | None = None  # the result's path in the tree; a case without one is handed over under a neutral name
    tree: Tree | None = None  # default: the verifier's own
    seed: int = 1
    traced: bool = False
    by_user: bool = False  # `case` is a result that the user asked about
    edit: Callable[[bytes], bytes] | None = None  # applied to each file of the case

    @property
    def is_experiment(self) -> bool:
        """False for a verifier on the real results, which the user would run too."""
        return (self.case is not None and not self.by_user) or self.tree is not None

    @property
    def should_pass(self) -> bool:
        """Whether it is about a good case, or about the repository as it is."""
        if self.edit:
            return False
        return self.tree is None and (self.case in self.verifier.good or (self.case, self.at) == (None, None))

    @property
    def alters_tree(self) -> bool:
        return self.verifier.whole_tree or bool(self.case and self.at)


def ask(context: Context, questions: Sequence[Question]) -> list[Answer]:
    """Run the verifiers and return their answers, in order.

    A case runs in the sandbox: offline at first, and online once its verifier has been refused a connection. If it is
    not accepted, the verifier's good case shows whether the sandbox is the cause.
    """
    effects = context.once(_sandbox_effects)
    asked = list(zip(questions, _ask(context, questions), strict=True))
    if refused := {q.verifier.name for q, answer in asked if q.is_experiment and answer.refused} - effects.online:
        effects.online |= refused
        effects.controls = {name: answer for name, answer in effects.controls.items() if name not in refused}
        return ask(context, questions)
    passed = {question.verifier.name for question, answer in asked if question.is_experiment and answer.accepted}
    failed = {q.verifier.name: a for q, a in asked if q.is_experiment and q.should_pass and not a.accepted}
    for question, answer in asked:
        name = question.verifier.name
        if name not in effects.controls and question.is_experiment and not answer.accepted:
            is_in_doubt = name not in passed or name in effects.online
            effects.controls[name] = failed.get(name) or (_control(context, question.verifier) if is_in_doubt else None)
    return [_unless_blocked(context, question, answer) for question, answer in asked]


def ask_one(context: Context, question: Question) -> Answer:
    return ask(context, [question])[0]


def _sandbox_effects(_: Context) -> SandboxEffects:
    return SandboxEffects()


def _control(context: Context, verifier: Verifier) -> Answer | None:
    """The verifier's answer, in the sandbox, to something that it should accept."""
    question = Question(verifier) if verifier.whole_tree else next((Question(verifier, c) for c in verifier.good), None)
    return _ask(context, [question], _access_for_cases(context, verifier))[0] if question else None


def _unless_blocked(context: Context, question: Question, answer: Answer) -> Answer:
    verifier, should_pass = question.verifier, question.should_pass or not question.is_experiment
    if not context.once(_sandbox_effects).explain(verifier.name, answer, should_pass, question.is_experiment):
        return answer
    if answer.refused:
        context.workspace.unchecked.add(Need(verifier.title, answer.refused))
    return replace(answer, outcome=Decision.BLOCKED)


def _ask(context: Context, questions: Sequence[Question], access: Access | None = None) -> list[Answer]:
    """Run only the questions whose answer is not known, from this run or from the cache."""
    numbered = dict(enumerate(questions))
    accesses = {number: access or _access_for(context, question) for number, question in numbered.items()}
    reusable = {n: q for n, q in numbered.items() if context.cache.folder and _may_reuse(q, accesses[n])}
    kept = {name: KeptAnswers.of(context.workspace, name) for name in {q.verifier.name for q in reusable.values()}}
    answers = {n: known for n, q in reusable.items() if (known := kept[q.verifier.name].get(_key_of(q), _tree_for(q)))}
    on_project = {n: q for n, q in numbered.items() if access is None and q.case is None and q.tree is None}
    asked_before = context.once(_answers_about_the_project)
    answers |= {number: asked_before[question] for number, question in on_project.items() if question in asked_before}

    runs = _run_all(context, {n: question for n, question in numbered.items() if n not in answers}, accesses)
    answers |= {number: answer for number, (answer, _) in runs.items()}
    asked_before |= {question: answers[number] for number, question in on_project.items()}
    unsound = _with_a_wrong_answer([(question, answers[number]) for number, question in numbered.items()])
    new = {n: q for n, q in reusable.items() if n in runs and q.verifier.name not in unsound}
    for number, question in new.items():
        kept[question.verifier.name].add(_key_of(question), _tree_for(question), *runs[number])
    for name in {question.verifier.name for question in new.values()}:
        kept[name].save()
    return [answers[number] for number in numbered]


def _access_for(context: Context, question: Question) -> Access:
    if not question.is_experiment:
        return Access.FULL if question.verifier.layout is context.layout else Access.ONLINE
    return _access_for_cases(context, question.verifier)


def _access_for_cases(context: Context, verifier: Verifier) -> Access:
    return Access.ONLINE if verifier.name in context.once(_sandbox_effects).online else Access.OFFLINE


def _run_all(
    context: Context, questions: Mapping[int, Question], accesses: Mapping[int, Access]
) -> dict[int, tuple[Answer, set[str] | None]]:
    """Each answer, with the files that were read for it. Those that may share a service keep to `[tests] workers`."""
    if not questions:
        return {}
    programs = context.once(_launcher_folder)
    runs_tests = {number: dependencies_of(question.verifier).runs_tests for number, question in questions.items()}
    lent = context.executor.launcher.lent if context.python.version >= (3, 10) and any(runs_tests.values()) else ""
    runs = {}

    def work(batch: list[int]) -> None:
        with (
            context.workspace.trial(_tree_for(questions[batch[0]]), "verifier", accesses[batch[0]]) as trial,
            kept_answers.watching(trial) as reads,
        ):
            for number in batch:
                runs[number] = _run_verifier(trial, questions[number], programs, lent, reads), reads.so_far()

    may_share = {number: runs_tests[number] or accesses[number] is Access.ONLINE for number in questions}
    for sharing, workers in ((False, os.cpu_count() or 1), (True, context.config.tests.workers or 1)):
        chosen = [number for number in questions if may_share[number] == sharing]
        # Questions that leave the tree alone share a copy, or the cost would grow with cases times files.
        groups: dict[object, list[int]] = {}
        for number in chosen:
            question = questions[number]
            groups.setdefault(
                number if question.alters_tree else (question.verifier, question.tree, question.is_experiment), []
            ).append(number)
        size = max(1, -(-len(chosen) // workers))
        cancellation.parallel(
            work, [g[at : at + size] for g in groups.values() for at in range(0, len(g), size)], workers
        )
    return runs


def _answers_about_the_project(_: Context) -> dict[Question, Answer]:
    return {}


def _may_reuse(question: Question, access: Access) -> bool:
    """Never the answer about a real result, though its repeat, which only looks for chance, may be reused."""
    if question.is_experiment:
        return access is Access.OFFLINE
    return question.seed > 1 or access is not Access.FULL  # the latter: an earlier version, on its own commit


def _with_a_wrong_answer(answered: Sequence[tuple[Question, Answer]]) -> set[str]:
    """Nothing of theirs is kept, or each rerun would repeat only the wrong answers, until luck passed them."""
    names = set()
    outcomes: dict[Verifier, Decision] = {}
    for question, answer in answered:
        if question.case:
            expected = Decision.ACCEPTED if question.case in question.verifier.good else Decision.REJECTED
        else:  # a tree may get either answer, but the project only one
            expected = (
                outcomes.setdefault(question.verifier, answer.outcome) if question.should_pass else answer.outcome
            )
        was_hindered = answer.was_denied or answer.refused
        if answer.outcome is not expected or was_hindered or not (answer.accepted or answer.rejected):
            names.add(question.verifier.name)
    return names


def _key_of(question: Question) -> str:
    verifier, case, edit = question.verifier, question.case, question.edit
    content = case and (case.suffix, case.files, edit and [edit(file.data) for file in case.files.values()])
    edited = edit and edit(b"Any text, to show what the edit does to a file that a patch alters.")
    asked = (question.at, question.seed, question.traced, question.is_experiment)
    return digest(verifier.settings, verifier.programs, verifier.roots, verifier.approved, content, edited, asked)


def with_verifier(verifier: Verifier, other: Tree) -> Tree:
    """`other`, with this verifier's programs and helpers in place of its own."""
    return other.taking(verifier.tree, dependencies_of(verifier).own)


def _tree_for(question: Question) -> Tree:
    """Bad cases are left out, so that a verifier cannot look its answer up."""
    verifier, case = question.verifier, question.case
    tree = question.tree or verifier.layout.code
    if not verifier.whole_tree:
        tree = tree.taking(verifier.tree, (p for p in verifier.paths if p.startswith(f"{verifier.folder}/good/")))
    if case is None or not question.alters_tree or (verifier.whole_tree and case.data is not None):
        return tree
    files = {posixpath.join(question.at or "", inner).rstrip("/"): file for inner, file in case.files.items()}
    tree = tree.overlay(dict.fromkeys(tree.under(question.at) if question.at else ()))
    tree = tree.overlay({path: file.data for path, file in files.items()})
    modes = {path: EXECUTABLE if file.executable else FILE for path, file in files.items()}
    return tree.overlay({path: Entry(mode, tree.entries[path].oid) for path, mode in modes.items()})


def _launcher_folder(context: Context) -> Path:
    """A folder for the front of PATH, where `python` is the project's interpreter whatever its own name."""
    folder, python = context.workspace.folder("verifier-programs"), context.python
    launchers = {"python": [python.executable], "python3": [python.executable]}
    for tool in ("pytest", "mypy", "ruff"):
        if not shutil.which(tool, path=os.path.dirname(python.executable)):
            launchers[tool] = [python.executable if tool in (*python.modules, "pytest") else sys.executable, "-m", tool]
    with acting_as(context.workspace.user):
        for name, words in launchers.items():
            remove(folder / name)
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
            (folder / name).chmod(0o755)
    return folder


def _run_verifier(trial: Trial, question: Question, programs: Path, lent: str, reads: Reads) -> Answer:
    verifier = question.verifier
    if verifier.whole_tree:
        if question.case and (error := _apply_patch(trial, question.case)):
            return Answer.of(Decision.UNUSABLE, error)
        if question.case and question.edit:
            _edit_in_place(trial, question.case, question.edit)
        with reads.paused():  # git reads every file
            trial.stage()
    path = "" if verifier.whole_tree else _place_result(trial, question)
    env = trial.env(verifier.roots, PYTHONHASHSEED=str(question.seed), PYTHONDONTWRITEBYTECODE="1", NO_COLOR="1")
    env["PATH"] = f"{programs}{os.pathsep}{env['PATH']}"
    env["PYTHONPATH"] += os.pathsep + lent if lent else ""
    log, runs_tests = recording.new_log(trial, logs_each_test=False), dependencies_of(verifier).runs_tests
    env["COLUMNS"] = "300" if runs_tests else env.get("COLUMNS", "200")  # pytest cuts a failure's summary to the width
    if question.traced or trial.access is Access.FULL:
        env |= recording.variables(trial, log, verifier.layout, Record(every_line=question.traced and not runs_tests))
    if question.traced and runs_tests:
        env["PYTEST_PLUGINS"] = ",".join(filter(None, [env.get("PYTEST_PLUGINS"), recording.RESULTS_PLUGIN]))
    command = _command(trial, verifier, path)
    control = sandbox.network_control() if trial.host.guards_network(trial.access) else None
    if control is NetworkControl.NONE and command[0] != trial.host.python.executable:
        unguarded = Answer.of(Decision.BLOCKED, "this machine can keep only Python from your services")
        return replace(unguarded, refused=frozenset({UNKNOWN_ADDRESS}))
    done = trial.run(command, env=env, timeout=verifier.settings.timeout, cap=MOST_OUTPUT)
    answer = interpret(verifier, done, lambda text: trial.relative(text.replace(f"{trial.spare}/", "")))
    run = recording.read(trial, log, Observations())
    may_be_unseen = control not in (None, NetworkControl.BY_ADDRESS) and answer.was_denied
    answer = replace(answer, refused=frozenset(run.refused() or [UNKNOWN_ADDRESS] * may_be_unseen))
    if not question.traced:
        return answer
    raised = {(file, int(line)) for file, line in re.findall(r'File "(.*)", line (\d+)', trial.relative(done.output))}
    failures = {test: result for test, result in run.results.items() if result.failed}
    tests = TestOutcomes(
        passed=frozenset(run.passed),
        failed=frozenset(failures or _unittest_failures(verifier, done.output)),
        failed_assertion=frozenset(test for test, result in failures.items() if result.failed_assertion),
        broken=frozenset(test for test, result in failures.items() if result.uses_an_undefined_name),
        from_pytest=bool(run.passed or failures),
    )
    return replace(answer, executed=frozenset(run.reached()), raised=frozenset(raised), tests=tests)


def _unittest_failures(verifier: Verifier, output: str) -> Iterator[str]:
    """The tests that `python -m unittest` lists as failed, by the ids that pytest gives them."""
    for method, module, group in re.findall(r"^(?:FAIL|ERROR): (\w+) \(([\w.]+?)\.(\w+)(?:\.\1)?\)", output, re.M):
        ending = f"/{module.replace('.', '/')}.py"
        yield from (f"{path}::{group}::{method}" for path in verifier.tree.files if f"/{path}".endswith(ending))


def _apply_patch(trial: Trial, case: Case) -> str:
    """Why the case cannot be laid over the tree, if it cannot. A folder is there already."""
    if case.data is None:
        return ""
    if not case.is_patch:
        return "a repository-wide verifier takes a .patch file, or a folder of files to lay over the tree"
    errors = []
    for flags in _WAYS_TO_APPLY:
        outside_git = trial.env(GIT_DIR=str(trial.spare / "none"))  # so that paths start at the project
        done = trial.run(["git", "apply", *flags], env=outside_git, stdin=case.data.removesuffix(b"\n") + b"\n")
        if done.code == 0:
            return ""
        errors.append(done.output)
    return f"the patch does not apply: {one_line(errors[0])}"


def _edit_in_place(trial: Trial, case: Case, edit: Callable[[bytes], bytes]) -> None:
    for path in (trial.root / name for name in case.altered):
        inside = path.resolve().is_relative_to(trial.root.resolve())
        if inside and (data := trial.read(path)) and not os.access(path, os.X_OK):
            trial.write(path, edit(data))


def _place_result(trial: Trial, question: Question) -> str:
    """The path that the verifier is given. It is never one that a shell could read as code."""
    if question.at and (_PLAIN_PATH.fullmatch(question.at) or not question.verifier.settings.command):
        return f"./{question.at}" if question.at.startswith("-") else question.at
    case = None if question.at else question.case
    place = trial.spare / (NEUTRAL_NAME + (case.suffix if case else suffix_of(question.at or "")))
    with acting_as(trial.host.user):
        for old in trial.spare.iterdir():
            remove(old)
        if case is None:
            place.symlink_to(trial.root / (question.at or ""))
        elif case.data is None:
            place.mkdir()
    for inner, file in case.files.items() if case else ():
        written = trial.write(place / inner, question.edit(file.data) if question.edit else file.data)
        with acting_as(trial.host.user):
            written.chmod(0o755 if file.executable else 0o644)
    return str(place)


def _command(trial: Trial, verifier: Verifier, path: str) -> list[str]:
    chosen, python = verifier.settings, trial.host.python.executable
    if chosen.command:
        return [_SHELL, "-c", chosen.command.replace(CASE, shlex.quote(path))]
    if chosen.function:
        return [python, str(RUNTIME / "call_verifier.py"), chosen.function, path]
    script = verifier.programs[0]
    if is_python(verifier.tree, script):
        return [python, str(trial.root / script), path]
    shebang = re.match(r"#!(.*)", verifier.tree.text(script))
    usual = shell.INTERPRETERS.get(posixpath.splitext(script)[1].lower(), "").replace("bash", _SHELL)
    # Through a shell, so that a missing interpreter is its exit 127: a crash of the verifier, not of the gate.
    words = [*(shebang[1] if shebang else usual).split(), f"./{script}", path]
    return ["/bin/sh", "-c", 'exec "$@"', "sh", *words]
