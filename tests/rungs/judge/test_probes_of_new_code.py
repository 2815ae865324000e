"""Probes of new behaviour, and what the model is shown before and between its tries."""

import pytest
from model_server import APPROVE, REJECT
from probing_model import WHY, probe
from projects import SOURCE, TESTS, append, rules, swap

from gatekeeper.system import sandbox

pytestmark = pytest.mark.skipif(not sandbox.can_seal(), reason="needs a kernel sandbox")
MEAN = {SOURCE: append("\n\ndef mean(bills):\n    return sum(bills) // len(bills)\n")}
OF_NOTHING = probe("assert mean([]) == 0", "test_no_bills", why="a new guest has no bills")
ROUNDED = probe("assert mean([1, 2]) == 2", why="half a cent is rounded up")
REFUSES = swap(
    "    return sum(bills)", "    if not bills:\n        raise ValueError('no bills')\n    return sum(bills)"
)


@pytest.mark.parametrize(
    ("proposed", "verdict", "expected"),
    [
        (OF_NOTHING, "unintended", ("fail", ["judge/crash"])),
        (ROUNDED, "unintended", ("hold", ["judge/wrong-answer"])),
        (OF_NOTHING, "intended", ("pass", [])),
        pytest.param(OF_NOTHING, "unlikely", ("pass", ["judge/edge-case"]), marks=pytest.mark.slow),
        pytest.param(ROUNDED, "mistaken", ("hold", ["judge/probes-broken"]), marks=pytest.mark.slow),
    ],
)
def test_a_failure_of_new_code_blocks_only_once_it_is_sorted(propose, model, proposed, verdict, expected):
    model.probes, model.verdict = [proposed], verdict
    rung = propose(MEAN, "probes = 2").rung("judge")
    assert (rung.status, rules(rung), model.asked) == (*expected, ["propose", "sort"])
    assert verdict != "unintended" or rung.findings[0].message == WHY


@pytest.mark.slow
def test_a_crash_that_the_base_had_is_not_the_changes(propose, model):
    model.probes = [probe("assert share(9, 0) == 0", why="nobody came")]
    rung = propose({SOURCE: swap("total + guests - 1", "guests + total - 1")}, "probes = 2").rung("judge")
    assert (rung.status, model.asked) == ("pass", ["propose", "repair"])


@pytest.mark.slow
def test_a_kept_crash_fails_until_it_is_mended_refused_or_asserted(propose, model):
    model.probes = [OF_NOTHING]
    repo = propose(MEAN, "probes = 2")
    assert repo.rung("judge", use_cache=True).status == "fail"
    model.probes, model.verdict = [], "intended"
    assert rules(repo.write({SOURCE: append("# again\n")}).rung("judge", use_cache=True)) == ["judge/crash"]

    model.pinned_by = "test_none"
    test = "\n\ndef test_none():\n    from cafe import bill\n    pytest.raises(ZeroDivisionError, bill.mean, [])\n"
    assert rules(repo.write({TESTS: append(test)}).rung("judge", use_cache=True)) == ["judge/pinned-regression"]
    assert repo.write({SOURCE: REFUSES}).rung("judge", use_cache=True).status == "pass"


@pytest.mark.slow
def test_a_document_that_the_change_adds_may_be_quoted_against_it(propose, model):
    model.probes = [ROUNDED | {"quote": "The mean is rounded up."}]
    [found] = propose(MEAN | {"docs/mean.md": "The mean is rounded up.\n"}, "probes = 2").rung("judge").findings
    assert found.rule == "judge/contradicts-quote"
    assert found.message.startswith('docs/mean.md says "The mean is rounded up."')


@pytest.mark.slow
def test_two_edge_cases_are_shown_and_the_rest_are_folded(propose, model):
    model.probes = [probe(f"assert mean([1]) == {number}", why="why not") for number in range(2, 7)]
    model.verdict = "unlikely"
    found = propose(MEAN, "probes = 5").rung("judge").findings
    assert [each.message for each in found] == [WHY, WHY, "3 more edge cases"]


def test_it_may_read_and_search_but_not_what_is_excluded_or_secret(propose, server):
    wishes = {"read": ["menu.txt:2", "private/plan.txt", ".env", "../outside"], "search": ["SCONE", "-e"], "probes": []}
    server.answer = lambda question: (
        wishes if "Write at most" in question else APPROVE if "cafe/" in question else REJECT
    )
    base = {"menu.txt": "tea\nscone\n", "private/plan.txt": "scone hidden\n", ".env": "scone=hidden\n"}
    assert propose(MEAN, 'probes = 2\nexclude = ["private/"]', base=base).rung("judge").status == "pass"
    first, second, last = (question for question in server.questions if "Write at most" in question)
    assert "scone" not in first
    assert "\n2 scone\n" in second
    assert "menu.txt:2: scone" in second
    assert second.count("no such text file") == 3
    assert "hidden" not in last
    assert last.endswith("You can see no more.")


@pytest.mark.slow
def test_it_is_told_what_the_tests_miss_and_then_what_its_probes_missed(repo, model, server):
    model.probes, model.repairs = [probe("assert mean([2]) == 2", "test_one", why="it is the only one")], []
    settings = f'[judge]\nprovider = "openai"\nmodel = "m1"\nurl = "{server.url}"\nprobes = 2\n'
    head = {SOURCE: lambda text: REFUSES(MEAN[SOURCE](text))}
    off = "lint.enabled = false\nmypy.enabled = false\n"
    repo.propose(head, {"gatekeeper.toml": f'{off}severity."proof/never-used" = "off"\n{settings}'}).check()
    first, second = (question for question in server.questions if "Write at most" in question)
    assert f"{SOURCE}, mean: no test runs lines 12, 13, 14" in first
    assert f"test_one passed on the head, and ran {SOURCE}, lines 12, 14" in second
    assert f"\n{SOURCE}, line 13\n" in second


@pytest.mark.slow
def test_a_deliberate_refusal_is_at_most_a_hold(propose, model):
    model.probes = [OF_NOTHING]
    rung = propose({SOURCE: lambda text: REFUSES(MEAN[SOURCE](text))}, "probes = 2").rung("judge")
    assert rules(rung) == ["judge/wrong-answer"]


@pytest.mark.slow
def test_a_module_that_does_not_load_is_reported_if_the_model_stands_by_its_probe(propose, model):
    model.probes = model.repairs = [probe("assert WORD", why="it should load", module="cafe.words")]
    rung = propose({"cafe/words.py": "import re\n\nWORD = re.compile('(')\n"}, "probes = 2").rung("judge")
    assert (rules(rung), model.asked) == (["judge/wrong-answer"], ["propose", "repair", "sort"])


@pytest.mark.slow
def test_after_a_renaming_the_model_is_shown_the_probe_that_had_blocked(propose, model, server):
    model.probes = [OF_NOTHING]
    repo = propose(MEAN, "probes = 2")
    repo.rung("judge", use_cache=True)
    model.probes, model.verdict = [], "mistaken"
    repo.write({SOURCE: swap("def mean", "def average")}).rung("judge", use_cache=True)
    assert "def test_no_bills" in next(each for each in server.questions if "no longer fit" in each)


def test_a_change_to_a_template_alone_is_probed(propose, model):
    model.probes = []
    propose({"templates/home.html": "{{ user.name.upper() }}\n"}, "probes = 2").rung("judge")
    assert model.asked == ["propose"]
