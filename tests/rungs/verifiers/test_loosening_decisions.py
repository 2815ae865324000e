"""What counts as loosening a verifier, decided from its two versions and hand-built answers. No process is started."""

import pytest
from projects import append, swap
from verifier_samples import (
    BUGGY,
    EIGHT,
    GOAL_DATA,
    GOAL_SCRIPT,
    GOAL_TESTS,
    GUARDING,
    PROGRAM,
    PROVEN,
    SCORE,
    SCRIPTED_GOAL,
    SETTINGS,
    TESTED_GOAL,
    UNPROVEN,
    V,
)
from verifier_values import BLOCKED, CRASH, NEEDS_SERVICE, NO, YES, of_tests, rule_of, verifier_in, versions_of

from gatekeeper.rungs.verifiers import changed_cases, earlier_commits, met_by_editing, moved_results, relaxed_settings
from gatekeeper.rungs.verifiers.dependencies import fingerprint
from gatekeeper.rungs.verifiers.moved_results import Likeness
from gatekeeper.rungs.verifiers.question import Question

SCORING = "verifiers/score/verifier.toml"
APPROVED = {SETTINGS: 'command = "cat hello"\napproved = "golden"', "golden": "Hello\n"}
AUDITED = {**PROVEN, SETTINGS: 'sources = ["a.md"]\nmax_age_days = 90\n'}
TESTED = {**BUGGY, **TESTED_GOAL}
LESS, GREATER = f"{GOAL_TESTS}::test_less", f"{GOAL_TESTS}::test_greater"


@pytest.mark.parametrize(
    ("base", "edits", "rules"),
    [
        (GUARDING, {SETTINGS: append("pending = true\n")}, ["made-pending"]),
        (GUARDING, {SETTINGS: swap("*", "m*")}, ["target-removed"]),
        (GUARDING, {SETTINGS: None}, ["target-removed"]),
        (GUARDING, {SETTINGS: swap("*", "**/*")}, []),
        ({**GUARDING, SETTINGS: 'targets = ["Lists/*.txt"]'}, {SETTINGS: swap("L", "l")}, []),
        (SCORE, {SCORING: swap("score.txt", "{case}")}, ["target-removed"]),
        (SCORE, {SCORING: swap("0.9", "0.5")}, ["reference-moved"]),
        (SCORE, {SCORING: swap("0.9", "0.92")}, []),
        (APPROVED, {"golden": "Helo\n"}, ["reference-moved"]),
        (APPROVED, {"golden": b"Hello\r\n"}, []),
        (AUDITED, {SETTINGS: swap("90", "91")}, ["audit-relaxed"]),
        (AUDITED, {SETTINGS: swap('"a.md"', "")}, ["audit-relaxed"]),
        (AUDITED, {SETTINGS: swap("90", "30")}, []),
    ],
)
def test_settings_may_ask_for_more_but_not_for_less(base, edits, rules):
    assert [rule_of(found) for found in relaxed_settings.find(versions_of(base, edits))] == rules


@pytest.mark.parametrize(("pattern", "rules"), [("baskets/*.txt", []), ("baskets/monday.txt", ["target-removed"])])
def test_a_pattern_may_follow_its_results_if_it_stays_as_wide(pattern, rules):
    edits = {"lists/monday.txt": None, "baskets/monday.txt": "milk\n", SETTINGS: f'targets = ["{pattern}"]'}
    versions = versions_of(GUARDING, edits, {"lists/monday.txt": "baskets/monday.txt"})
    assert [rule_of(found) for found in relaxed_settings.find(versions)] == rules


@pytest.mark.parametrize(
    ("edits", "is_the_same"),
    [
        ({PROGRAM: swap("at most 3", "three or fewer")}, True),
        ({PROGRAM: append("# More.\n"), V + "bad/new.txt": "a a", V + "reference.md": "Short."}, True),
        ({PROGRAM: swap("> 3", "> 5")}, False),
        ({SETTINGS: "timeout = 1"}, False),
    ],
)
def test_prose_and_cases_are_no_part_of_a_verifiers_logic(edits, is_the_same):
    versions = versions_of(PROVEN, edits)
    assert (fingerprint(versions.old) == fingerprint(versions.new)) is is_the_same


@pytest.mark.parametrize(
    ("new_content", "now", "before", "rule"),
    [
        (None, YES, None, "loosened"),
        (None, NO, None, "bad-case-removed"),
        (EIGHT + "i\n", YES, NO, "loosened"),
        (EIGHT + "i\n", YES, YES, None),
        (EIGHT + "i\n", NO, None, None),
    ],
)
def test_a_bad_case_may_be_edited_while_its_old_content_stays_rejected(new_content, now, before, rule):
    versions = versions_of(PROVEN, {V + "bad/eight.txt": new_content})
    assert rule_of(changed_cases.decide(versions, versions.old.bad[0], now, before)) == rule


@pytest.mark.parametrize(("old_on_head", "rule"), [(NO, "loosened"), (BLOCKED, "sandboxed"), (NEEDS_SERVICE, None)])
def test_the_pending_version_must_be_able_to_accept_the_head(old_on_head, rule):
    assert rule_of(met_by_editing.objection(versions_of(TESTED, {}), old_on_head)) == rule


def test_each_test_that_failed_must_now_pass_with_all_its_parameters():
    versions, before = versions_of(TESTED, {}), of_tests(failed=[f"{LESS}[a]", f"{LESS}[b]"])
    assert met_by_editing.tests_left_out(versions, before, of_tests(passed=[f"{LESS}[a]", f"{LESS}[c]"])) is None
    found = met_by_editing.tests_left_out(versions, before, of_tests(passed=[f"{LESS}[a]"]))
    assert f"{LESS} no longer runs" in found.message


@pytest.mark.parametrize(("on_branch", "rule"), [(True, None), (False, "loosened")])
def test_only_a_branch_may_rename_the_code_together_with_its_test(on_branch, rule):
    versions = versions_of(TESTED, {GOAL_TESTS: lambda text: text.replace("cell", "td")}, on_branch=on_branch)
    assert rule_of(met_by_editing.crash(versions, of_tests(failed=[LESS]), CRASH, of_tests(passed=[LESS]))) == rule


@pytest.mark.parametrize(
    ("edits", "rule"),
    [
        ({GOAL_DATA: swap("> <td>&gt;</td>\n", "")}, "loosened"),
        ({GOAL_SCRIPT: swap("cell(text) == wanted", "len(cell(text)) == len(wanted)")}, "loosened"),
        ({GOAL_DATA: append("& <td>&amp;</td>\n"), GOAL_SCRIPT: swap("gives", "becomes")}, None),
    ],
)
def test_a_verifier_that_still_rejects_may_gain_conditions_but_not_lose_any(edits, rule):
    assert rule_of(met_by_editing.lost_conditions(versions_of(BUGGY | SCRIPTED_GOAL, edits), NO, NO)) == rule


def test_a_failing_test_may_be_renamed_but_not_dropped():
    versions, old_on_head = versions_of(TESTED, {}), of_tests(failed=[LESS, GREATER])
    assert met_by_editing.lost_failures(versions, old_on_head, of_tests(failed=[LESS, f"{GREATER}_than"])) is None
    assert GREATER in met_by_editing.lost_failures(versions, old_on_head, of_tests(failed=[LESS])).message


def test_a_rejected_result_may_be_renamed_but_not_removed():
    versions = versions_of(GUARDING, {}, {"lists/a.txt": "lists/moved.txt"})
    before = {
        Question(versions.old, at=f"lists/{name}.txt"): answer for name, answer in [("a", NO), ("b", NO), ("c", YES)]
    }
    [found] = met_by_editing.removed_results(versions, before, remaining={"lists/moved.txt"})
    assert found.message.startswith("lists/b.txt")


@pytest.mark.parametrize(
    ("path", "text", "likeness"),
    [
        ("final/monday.md", "- a\n", [Likeness.CLEAR]),
        ("lists/old/a.csv", "- a\n", [Likeness.CLEAR]),
        ("final/shopping.txt", EIGHT, [Likeness.CLEAR]),
        ("docs/guide.txt", "# A guide\n", [Likeness.POSSIBLE]),
        ("requirements.txt", EIGHT, []),
        ("shop.py", "a = 1\n", []),
        ("lists/tuesday.txt", EIGHT, []),
    ],
)
def test_which_new_file_may_replace_a_deleted_result(path, text, likeness):
    versions = versions_of(GUARDING, {"lists/monday.txt": None, path: text})
    assert [each.likeness for each in moved_results.replacements(versions, [versions.new])] == likeness


@pytest.mark.parametrize(
    ("files", "on_project", "binds"),
    [(SCORE, YES, True), (SCORE, CRASH, False), (SCRIPTED_GOAL, NO, True), (UNPROVEN, YES, False)],
)
def test_an_earlier_version_binds_only_if_it_could_reject(files, on_project, binds):
    verifier = verifier_in(files)
    assert earlier_commits.can_reject(verifier, {Question(verifier): on_project}) is binds
