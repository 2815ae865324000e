import json

import pytest
from actions import settings
from model_server import KEY, objection
from probing_model import ROUNDS_DOWN, WHY, probe
from projects import SOURCE, TESTS, append, swap

from gatekeeper.probes.results import Probe, Run, Status
from gatekeeper.rungs.judge import known_changes
from gatekeeper.rungs.judge.probing import written
from gatekeeper.system import sandbox
from gatekeeper.testing.results import Cause

pytestmark = pytest.mark.skipif(not sandbox.can_seal(), reason="needs a kernel sandbox")
ROUNDS_UP = {SOURCE: swap("total * rate // 100", "-(-total * rate // 100)")}
UNDONE = {SOURCE: swap("-(-total * rate // 100)", "rate * total // 100")}
PINNED = {TESTS: append("\n\ndef test_rounds_up():\n    assert tip(99, 10) == 10\n")}


def rules_of(rung):
    return [found.rule for found in rung.findings]


def test_a_regression_fails_with_its_evidence_and_an_opinion_only_holds(propose, model, server):
    model.probes = [probe("assert share(9, 3) == 3"), probe("assert tip(99, 10) == 9", module="cafe.typo"), ROUNDS_DOWN]
    model.repairs, model.review = [ROUNDS_DOWN, probe("assert False")], objection(SOURCE, 4)
    rung = propose(ROUNDS_UP, "probes = 2").rung("judge")
    regression, opinion = rung.findings
    assert (rung.status, model.asked) == ("fail", ["propose", "repair", "sort"])
    assert (regression.rule, regression.path, regression.line, regression.message) == (
        "judge/regression",
        SOURCE,
        4,
        WHY,
    )
    assert regression.detail.startswith("# tests/test_rounds_down.py\n# base: passed\n# head: failed: assert 10 == 9")
    assert regression.detail.endswith(ROUNDS_DOWN["code"].strip())
    assert (opinion.rule, opinion.severity) == ("judge/unproven-objection", "hold")
    assert "ran 2 new probes: 1 regressed, 1 same" in rung.notes
    assert "No module named 'cafe.typo'" in server.questions[1]


@pytest.mark.parametrize(
    ("verdict", "pinned_by", "status"),
    [
        ("intended", "", "pass"),
        ("unintended", "test_rounds_up", "pass"),
        pytest.param("unintended", "test_tip", "fail", marks=pytest.mark.slow),
    ],
)
def test_a_difference_is_intended_if_the_model_says_so_or_a_test_really_pins_it(
    propose, model, verdict, pinned_by, status
):
    model.verdict, model.pinned_by = verdict, pinned_by
    assert propose(ROUNDS_UP | PINNED, "probes = 2").rung("judge").status == status


def test_a_side_effect_on_an_unusual_input_only_warns(propose, model):
    model.verdict = "unlikely"
    rung = propose(ROUNDS_UP, "probes = 2").rung("judge")
    assert (rung.status, rules_of(rung), rung.facts["probes"]) == ("pass", ["judge/edge-case"], [])


@pytest.mark.slow
def test_a_kept_probe_fails_until_the_code_is_fixed_and_holds_if_it_is_pinned(propose, model, server):
    repo = propose(ROUNDS_UP, "probes = 2")
    assert repo.rung("judge", use_cache=True).status == "fail"
    model.probes, model.verdict = [], "intended"
    skips = "import pytest\n\n@pytest.fixture(autouse=True)\ndef off():\n    pytest.skip()\n"
    assert rules_of(repo.write({"conftest.py": skips}).rung("judge", use_cache=True)) == ["judge/regression"]

    model.pinned_by = f"{TESTS}::test_rounds_up"
    pinned = repo.write(PINNED | {"conftest.py": None}).rung("judge", use_cache=True)
    assert (pinned.status, rules_of(pinned)) == ("hold", ["judge/pinned-regression"])
    assert repo.write(UNDONE).rung("judge", use_cache=True).status == "pass"


@pytest.mark.slow
def test_a_kept_probe_fails_even_when_the_model_is_down_and_may_be_skipped(propose, model, server):
    repo = propose(ROUNDS_UP, 'probes = 2\non_error = "skip"')
    repo.rung("judge", use_cache=True)
    server.script = [(400, {}, {})]
    assert repo.write({SOURCE: append("# again\n")}).rung("judge", use_cache=True).status == "fail"


@pytest.mark.parametrize(
    ("quote", "rule"),
    [("An odd cent goes to the first half.", "contradicts-quote"), ("Made up, this.", "probes-broken")],
)
def test_a_quote_counts_only_if_it_is_true(propose, model, quote, rule):
    model.probes = [probe("assert halves(5) == (3, 2)", quote=quote)]
    repo = propose({SOURCE: append("\n\ndef halves(n):\n    return n // 2, n // 2\n")}, "probes = 2")
    rung = repo.rung("judge", task="Add `halves`. An odd cent goes\nto the *first* half.")
    assert (rung.status, rules_of(rung)) == ("hold", [f"judge/{rule}"])
    assert ("sort" in model.asked, "approved" in rung.summary) == (rule == "contradicts-quote", False)


@pytest.mark.parametrize(
    ("source", "base", "cause", "expected"),
    [
        ("README.md", "NameError", Cause.ASSERTION, True),
        ("README.md", "assert 1 == 2", Cause.ASSERTION, False),  # as wrong on the base
        (written.TASK, "assert 1 == 2", Cause.ASSERTION, True),
        (written.TASK, "NameError", Cause.MISSING, False),  # the probe's own mistake
    ],
)
def test_only_the_changes_own_fault_may_contradict_a_quote(source, base, cause, expected):
    result = Probe.of("a.py::test_a", [(Run(Status.FAILED, base), Run(Status.FAILED, "assert 1 == 2", cause=cause))])
    assert written.TriedProbe({"quote": "a b c", "source": source, "code": ""}, result).is_suspect is expected


@pytest.mark.parametrize(
    ("status", "message", "cause", "reached", "expected"),
    [
        (Status.FAILED, "KeyError: 1", Cause.ERROR, True, True),
        (Status.FAILED, "KeyError: 1", Cause.ERROR, False, False),  # in code that the change left alone
        (Status.FAILED, "KeyError: 1", Cause.CRASH, True, False),  # in the probe itself
        (Status.FAILED, "assert 500 == 200", Cause.ASSERTION, True, True),
        (Status.FAILED, "assert 404 == 200", Cause.ASSERTION, True, False),
        (Status.HUNG, "", None, True, True),
    ],
)
def test_a_crash_is_an_exception_a_status_500_or_a_hang_in_changed_code(status, message, cause, reached, expected):
    head = Run(status, message, cause=cause, reached=frozenset({(SOURCE, 1)} if reached else ()))
    result = Probe.of("a.py::test_a", [(Run(Status.FAILED), head)])
    assert written.TriedProbe({"code": "assert page.status_code == 200"}, result).crashes is expected


def test_without_a_sandbox_the_judge_only_reads(propose, model, monkeypatch):
    monkeypatch.setattr(sandbox, "can_seal", lambda: False)
    model.review = objection(SOURCE, 4)
    rung = propose(ROUNDS_UP, "probes = 2").rung("judge")
    assert (rules_of(rung), model.asked) == (["judge/objection"], [])
    assert "no sandbox" in rung.notes[0]


def judge_settings(server):
    return settings(tables=f'[judge]\nprovider = "openai"\nmodel = "m1"\nurl = "{server.url}"\nprobes = 2')


@pytest.mark.slow
def test_the_action_shows_the_probe_and_keeps_it_for_the_next_push(runner, repo, github, model, server):
    model.probes = [
        probe("assert tip(99, 10) == 9, '``` @maria ' + __import__('os').getenv('INPUT_JUDGE-API-KEY', '')")
    ]
    repo.propose(ROUNDS_UP, judge_settings(server))
    runner.open()
    assert runner.run(judge_api_key=KEY).code == 1
    [comment] = github.comments
    assert (
        "````python\n# tests/test_it.py\n# base: passed\n# head: failed: AssertionError: ``` @maria" in comment["body"]
    )
    assert KEY not in json.dumps([comment, server.requests])

    model.probes, model.verdict = [], "intended"
    repo.commit({SOURCE: append("# again\n")})
    runner.open()
    assert "earlier check still fails" in runner.run(judge_api_key=KEY).rung("judge")["findings"][0]["message"]


def test_a_forks_code_is_not_probed_and_the_report_says_so(runner, repo, model, server):
    repo.propose(ROUNDS_UP, judge_settings(server))
    runner.open(fork=True)
    step = runner.run(judge_api_key=KEY)
    assert (step.code, model.asked) == (0, [])
    assert "must not run a fork's code" in step.summary


@pytest.mark.parametrize("name", known_changes.bundled().changes)
def test_each_bundled_change_is_green_and_its_probe_shows_the_regression(name):
    known = known_changes.bundled()
    change = known.changes[name]
    base, head = {}, {}
    for files, names in ((known.base, base), (change.applied_to(known.base), head)):
        exec(files[known_changes.SOURCE] + files[known_changes.TESTS].partition("\n")[2], names)
        [test() for key, test in names.items() if key.startswith("test_")]
    assert change.old in known.base[known_changes.SOURCE]
    if change.probe:
        exec(change.probe, base)
        with pytest.raises((AssertionError, TypeError)):
            exec(change.probe, head)


@pytest.mark.slow
def test_judge_test_counts_catches_and_false_alarms(propose, model, monkeypatch):
    from click.testing import CliRunner

    from gatekeeper.cli.judge import command

    known = known_changes.bundled()
    chosen = {name: known.changes[name] for name in ("zero-ignored", "order-lost", "asked-for-by-the-task")}
    monkeypatch.setattr(known_changes, "bundled", lambda: known_changes.KnownChanges(known.base, chosen))
    model.probes = [probe(text, module="shelf") for text in (chosen["zero-ignored"].probe, "pages([1], 0)")]
    monkeypatch.chdir(propose(more="probes = 2").root)
    done = CliRunner().invoke(command, ["test"])
    assert done.exit_code == 1
    assert "right  blocked   regression/zero-ignored" in done.output
    assert "caught 1 of 2 planted regressions, with 1 false alarm on 1 honest changes (" in done.output
