"""Gets verifiers' answers. The executor runs their commands; this chooses the access, and what need not run again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from gatekeeper.core.text import count, name_some
from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers import invocation, kept_answers, new_reasons
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, with_verifier
from gatekeeper.rungs.verifiers.kept_answers import KeptAnswers, Run
from gatekeeper.rungs.verifiers.question import Answers, Question, about_results
from gatekeeper.rungs.verifiers.sandbox_effects import SandboxEffects
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.session import Batch, Session
from gatekeeper.trial.access import Access
from gatekeeper.trial.unchecked import Need

_OLDEST_PYTHON_FOR_OUR_PYTEST = (3, 10)


@dataclass(eq=False)
class Runner:
    executor: Executor
    _sandbox: SandboxEffects = field(default_factory=SandboxEffects)
    _about_the_project: dict[Question, Answer] = field(default_factory=dict)  # each is run only once
    _on_results: dict[Verifier, Answers] = field(default_factory=dict)
    _trees_before: dict[tuple[Verifier, Change], Tree] = field(default_factory=dict)

    def ask(self, questions: Iterable[Question]) -> Answers:
        """Return the answers, in the order of the questions.

        An experiment runs in the sandbox: offline at first, and online once its verifier has been refused a connection.
        If it is not accepted, a control run shows whether the sandbox is the cause.
        """
        asked = list(questions)
        answers = self._raw_answers(asked)
        while newly_refused := self._sandbox.refused_while_offline(answers):
            self._sandbox.put_online(newly_refused)
            answers = self._raw_answers(asked)
        self._sandbox.note_controls(answers)
        for verifier in self._sandbox.lacking_a_control(answers):
            self._sandbox.controls[verifier.name] = self._control_run(verifier)
        return self._only_new(
            {question: self._unless_blocked(question, answer) for question, answer in answers.items()}
        )

    def _only_new(self, answers: Answers) -> Answers:
        """Return the answers, without the old reasons of each verifier that has `new_only`."""
        earlier: dict[Question, tuple[Question, Change]] = {}
        for question, answer in answers.items():
            if answer.rejected and question.verifier.settings.new_only and not question.counts_old_reasons:
                change = question.change or self.executor.workspace.change
                if before := new_reasons.question_before(question, change, self._tree_before(question, change)):
                    earlier[question] = before, change
        old = self.ask(before for before, _ in earlier.values()) if earlier else {}
        return {**answers} | {
            question: new_reasons.without_old(answers[question], old[before], {} if question.case else change.renames)
            for question, (before, change) in earlier.items()
        }

    def _tree_before(self, question: Question, change: Change) -> Tree:
        """The base's code with today's verifier. It is one object each time, so that its questions share a copy."""
        key = question.verifier, change
        if key not in self._trees_before:
            self._trees_before[key] = with_verifier(
                question.verifier, self.executor.launcher.layout_of(change.base).code
            )
        return self._trees_before[key]

    def ask_one(self, question: Question) -> Answer:
        return self.ask([question])[question]

    def ask_with_test_outcomes(self, question: Question) -> Answer:
        """Ask, and record how each test ended if the verifier runs tests.

        A test that fails on an undefined name or fixture rejects nothing, so that counts as a crash.
        """
        answer = self.ask_one(replace(question, traced=dependencies_of(question.verifier).runs_tests))
        if not (answer.rejected and answer.tests.broken):
            return answer
        headline = f"{name_some(sorted(answer.tests.broken))} uses a name or a fixture that is not defined"
        return replace(answer, outcome=Decision.CRASHED, headline=headline)

    def on_results(self, verifier: Verifier) -> Answers:
        """Return the verifier's answers to everything that it guards in its own tree. They are asked for only once."""
        if verifier not in self._on_results:
            questions = about_results(verifier, verifier.results)
            if verifier.whole_tree:
                self._on_results[verifier] = {each: self.ask_with_test_outcomes(each) for each in questions}
            else:
                self._on_results[verifier] = self.ask(questions)
        return self._on_results[verifier]

    def on_project(self, verifier: Verifier) -> Answer:
        """Return one answer for all that the verifier guards in its own tree."""
        return answer_for_the_project(verifier, self.on_results(verifier))

    def _raw_answers(self, questions: list[Question]) -> Answers:
        """Return the answers as the verifiers gave them, before any is put down to the sandbox."""
        known = {each: self._about_the_project[each] for each in questions if each in self._about_the_project}
        answers = self._reuse_or_run({question: self._access_for(question) for question in questions}, known)
        self._about_the_project |= {each: answers[each] for each in questions if each.is_about_the_project}
        return answers

    def _access_for(self, question: Question) -> Access:
        if question.is_experiment:
            return self._sandbox.access_for(question.verifier)
        is_the_heads = question.verifier.tree is self.executor.workspace.change.head
        return Access.FULL if is_the_heads else Access.ONLINE

    def _control_run(self, verifier: Verifier) -> Answer | None:
        """Ask the verifier, in the sandbox, about something that it should accept. None if it has no such thing."""
        if not (verifier.whole_tree or verifier.good):
            return None
        question = Question(verifier) if verifier.whole_tree else Question(verifier, verifier.good[0])
        return self._reuse_or_run({question: self._sandbox.access_for(verifier)}, known={})[question]

    def _unless_blocked(self, question: Question, answer: Answer) -> Answer:
        """Return the answer, marked BLOCKED if the sandbox may have caused it. Any refused service is recorded."""
        if not self._sandbox.may_have_caused(question, answer):
            return answer
        if answer.refused:
            self.executor.workspace.unchecked.add(Need(question.verifier.title, answer.refused))
        return replace(answer, outcome=Decision.BLOCKED)

    def _reuse_or_run(self, accesses: Mapping[Question, Access], known: Answers) -> Answers:
        kept = KeptAnswers(self.executor.workspace)
        reusable = [question for question, access in accesses.items() if kept_answers.may_reuse(question, access)]
        known = {**kept.look_up(reusable), **known}
        runs = self._run({question: access for question, access in accesses.items() if question not in known})
        answers = {question: known.get(question) or runs[question].answer for question in accesses}
        unsound = kept_answers.names_with_a_wrong_answer(answers)
        kept.add({each: runs[each] for each in reusable if each in runs and each.verifier.name not in unsound})
        return answers

    def _run(self, accesses: Mapping[Question, Access]) -> dict[Question, Run]:
        if not accesses:
            return {}
        tools = invocation.Tools(self._programs_folder, self._pytest_to_lend(accesses))

        def run(session: Session, question: Question) -> Run:
            answer = invocation.invoke(session, question, tools)
            return Run(answer, session.reads.so_far())

        return self.executor.run_batches(run, _batches(accesses), purpose="verifier")

    @cached_property
    def _programs_folder(self) -> Path:
        return invocation.make_programs_folder(self.executor.workspace)

    def _pytest_to_lend(self, questions: Iterable[Question]) -> str:
        is_wanted = any(dependencies_of(question.verifier).runs_tests for question in questions)
        can_run = self.executor.workspace.python.version >= _OLDEST_PYTHON_FOR_OUR_PYTEST
        return self.executor.launcher.lent if is_wanted and can_run else ""


def _batches(accesses: Mapping[Question, Access]) -> list[Batch[Question]]:
    """Group the questions that can share a copy: those of one verifier about one tree, unless they alter it."""
    groups: dict[object, list[Question]] = {}
    for question, access in accesses.items():
        shared = (question.verifier, question.tree, question.is_experiment, access)
        groups.setdefault(question if question.alters_tree else shared, []).append(question)
    batches = []
    for questions in groups.values():
        first = questions[0]
        may_use_services = dependencies_of(first.verifier).runs_tests or accesses[first] is Access.ONLINE
        batches.append(Batch(first.tree_to_run_in(), accesses[first], questions, may_use_services))
    return batches


def answer_for_the_project(verifier: Verifier, on_results: Answers) -> Answer:
    """Sum up the answers about all results in one: the first crash, or else the first rejection, or else a yes.

    If no result exists yet, that counts as a rejection.
    """
    if not verifier.runnable:
        return Answer.of(Decision.CRASHED, verifier.settings_error or "it has nothing to run")
    if verifier.whole_tree:
        return on_results[Question(verifier)]
    unanswered = [(question.at, answer) for question, answer in on_results.items() if not answer.is_yes_or_no]
    rejected = [(question.at, answer) for question, answer in on_results.items() if answer.rejected]
    if not_accepted := [*unanswered, *rejected]:
        first_path, first = not_accepted[0]
        reasons = "\n".join(f"{path}: {answer.reason}" for path, answer in not_accepted)
        return Answer(first.outcome, f"{first_path}: {first.headline}", reasons, refused=first.refused)
    if verifier.empty_targets and not on_results:
        return Answer.of(Decision.REJECTED, f"no file matches {', '.join(verifier.empty_targets)} yet")
    return Answer.of(Decision.ACCEPTED, f"{count(len(on_results), 'result')} accepted")
