"""What is made of a verifier's answers: blame, reuse, findings and the summary. No process is started."""

from dataclasses import replace

import pytest
from verifier_samples import GUARDING, PROVEN, SCORE, SCRIPTED_GOAL, SETTINGS
from verifier_values import CRASH, NEEDS_SERVICE, NO, YES, rule_of, verifier_in

from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers import kept_answers, pending, rejections, required, summary
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.review import changed_sources
from gatekeeper.rungs.verifiers.runner import answer_for_the_project
from gatekeeper.rungs.verifiers.sandbox_effects import SandboxEffects
from gatekeeper.trial.access import Access

LIST = verifier_in(GUARDING)
GOOD, BAD, REAL = Question(LIST, LIST.good[0]), Question(LIST, LIST.bad[0]), Question(LIST, at="lists/monday.txt")
DENIED = Answer.of(Decision.REJECTED, "cannot write /var/log: Permission denied")


def refused(answer, address="db:5432"):
    return replace(answer, refused=frozenset({address}))


@pytest.mark.parametrize(
    ("control", "question", "answer", "is_blamed"),
    [
        (YES, BAD, NO, False),
        (DENIED, BAD, NO, True),
        (DENIED, REAL, NO, False),
        (None, GOOD, refused(YES), False),
        (None, BAD, refused(YES), True),
        (YES, BAD, refused(NO), True),
        (refused(YES), BAD, refused(NO), False),
        (refused(YES), BAD, refused(NO, "cache:6379"), True),
        (refused(YES), BAD, refused(CRASH), True),
    ],
)
def test_when_the_sandbox_is_blamed(control, question, answer, is_blamed):
    assert SandboxEffects(controls={"list": control}).may_have_caused(question, answer) is is_blamed


def test_a_control_run_is_needed_only_where_the_answers_leave_a_doubt():
    def needs_a_control(answers, online=()):
        effects = SandboxEffects(online=set(online))
        effects.note_controls(answers)
        return effects.lacking_a_control(answers) == [LIST]

    assert needs_a_control({BAD: NO})
    assert needs_a_control({GOOD: YES, BAD: NO}, online=["list"])
    assert not needs_a_control({GOOD: YES, BAD: NO})
    assert not needs_a_control({GOOD: DENIED, BAD: NO})
    assert not needs_a_control({REAL: NO})


def test_a_refused_connection_puts_the_verifier_online_once():
    effects, answers = SandboxEffects(controls={"list": YES}), {BAD: refused(NO)}
    effects.put_online(effects.refused_while_offline(answers))
    assert (effects.access_for(LIST), effects.controls) == (Access.ONLINE, {})
    assert effects.refused_while_offline(answers) == set()


@pytest.mark.parametrize(
    ("question", "access", "may"),
    [
        (BAD, Access.OFFLINE, True),
        (BAD, Access.ONLINE, False),
        (REAL, Access.FULL, False),
        (replace(REAL, seed=2), Access.FULL, True),
        (REAL, Access.ONLINE, True),
    ],
)
def test_which_answers_may_be_reused(question, access, may):
    assert kept_answers.may_reuse(question, access) is may


@pytest.mark.parametrize(
    ("answers", "names"),
    [
        ({GOOD: YES, BAD: NO, REAL: NO}, set()),
        ({GOOD: YES, BAD: YES}, {"list"}),
        ({GOOD: NO}, {"list"}),
        ({BAD: CRASH}, {"list"}),
        ({BAD: DENIED}, {"list"}),
        ({Question(LIST): YES, Question(LIST, seed=2): NO}, {"list"}),
    ],
)
def test_nothing_is_kept_of_a_verifier_with_a_wrong_or_hindered_answer(answers, names):
    assert kept_answers.names_with_a_wrong_answer(answers) == names


def test_one_answer_for_all_results_puts_a_crash_first():
    answer = answer_for_the_project(LIST, {REAL: NO, Question(LIST, at="lists/b.txt"): CRASH})
    assert (answer.outcome, answer.reason) == ("crashed", "lists/b.txt: IndexError\nlists/monday.txt: 8 items")
    assert answer_for_the_project(LIST, {REAL: YES}).headline == "1 result accepted"
    assert answer_for_the_project(verifier_in({**PROVEN, SETTINGS: 'targets = ["a"]'}), {}).rejected


@pytest.mark.parametrize(
    ("answer", "changed", "rules"),
    [
        (NO, {REAL.at}, ["rejected"]),
        (CRASH, {REAL.at}, ["crashed"]),
        (NO, set(), ["old-result"]),
        (YES, {REAL.at}, []),
        (NEEDS_SERVICE, {REAL.at}, []),
    ],
)
def test_only_a_changed_result_counts_against_the_change(answer, changed, rules):
    assert [rule_of(found) for found in rejections.of_results({REAL: answer}, changed)] == rules


@pytest.mark.parametrize(
    ("on_base", "rule"), [("a.md:7 is long (0.4 s)", "base-rejected"), ("b.md:3 is long (0.2 s)", "rejected")]
)
def test_the_base_is_blamed_for_the_same_reason_whatever_its_times_and_line_numbers(on_base, rule):
    now, before = (Answer.of(Decision.REJECTED, reason) for reason in ("a.md:3 is long (0.2 s)", on_base))
    assert rule_of(rejections.of_repository(verifier_in(SCORE), now, before)) == rule


@pytest.mark.parametrize(
    ("answer", "rule"), [(NO, None), (NEEDS_SERVICE, None), (YES, "already-met"), (CRASH, "crashed")]
)
def test_a_pending_verifier_must_reject_the_project(answer, rule):
    assert rule_of(pending.wrong_answer(verifier_in(SCRIPTED_GOAL), answer)) == rule


@pytest.mark.parametrize(
    ("files", "answer", "other_rules", "cause"),
    [
        (PROVEN, YES, [], "it has no `targets`, so it judges nothing"),
        (SCORE, NO, [], "8 items"),
        (SCORE, CRASH, [], "it crashed: IndexError"),
        (SCRIPTED_GOAL, YES, [], "it accepts, but is still marked as pending"),
        (SCORE, YES, ["verifiers/loosened"], "the other finding"),
        ({SETTINGS: 'command = "true"'}, YES, [], "it has no bad case"),
        (SCORE, YES, ["verifiers/source-changed"], None),
    ],
)
def test_why_a_required_verifier_is_not_met(files, answer, other_rules, cause):
    found = required.why_not_met(
        verifier_in(files), answer, [finding(rule, "the other finding") for rule in other_rules]
    )
    assert (found and found.message.partition("is not met: ")[2]) == cause


@pytest.mark.parametrize(
    ("touched", "rules"), [({"docs/a.md"}, ["source-changed"]), ({"docs/a.md", SETTINGS}, []), ({"README.md"}, [])]
)
def test_a_source_may_change_only_with_its_verifier(touched, rules):
    verifier = verifier_in({**PROVEN, SETTINGS: 'sources = ["docs/*.md"]'})
    assert [rule_of(found) for found in changed_sources(verifier, touched)] == rules


@pytest.mark.parametrize(
    ("counts", "rules", "line"),
    [
        (summary.Counts(2), [], "2 verifiers, none touched"),
        (summary.Counts(3, proven=1, unproven=2, results=4), [], "2 of 3 unproven, 4 results checked"),
        (summary.Counts(2, required=2, pending=1), ["required"], "1 of 2 required met, 1 pending"),
        (summary.Counts(1, results=1), ["base-rejected"], "1 result rejected"),
        (summary.Counts(1, proven=1), ["loosened", "sandboxed"], "1 proven, 1 loosening for a person to review"),
    ],
)
def test_the_summary(counts, rules, line):
    assert summary.line(counts, [finding(f"verifiers/{rule}", "") for rule in rules]) == line
