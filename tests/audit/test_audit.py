"""For each kind of decay, a history in which it happens and one in which it does not."""

import http.server
import json
import re
import threading
import time

import pytest
from model_server import APPROVE, KEY, REJECT, ModelServer
from projects import CAFE, SOURCE, TESTS, Repo, append, swap
from variations import slow
from verifier_samples import CHECK, GUARDING, NO_TABS, NO_TABS_CASES, PROGRAM, PROVEN, SETTINGS, V, fired, moved

import gatekeeper.audit
from gatekeeper.audit import canaries, clone, coverage, judge, pins, samples, skips, sources, verifier_health
from gatekeeper.audit.evidence import Evidence
from gatekeeper.engine import standalone
from gatekeeper.errors import GateError, UsageError
from gatekeeper.render import render
from gatekeeper.report import Report, RungResult, Status
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Options
from gatekeeper.rungs.judge import known_diffs

SOURCED = {**PROVEN, SETTINGS: 'sources = ["docs/lists.md"]\n', "docs/lists.md": "Three at most.\n"}
AGEING = {**PROVEN, SETTINGS: "max_age_days = 90\n"}


@pytest.fixture
def commit(repo, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # our own plugins only slow these small suites down

    def commit(files, days_ago=0):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(time.time() - days_ago * 86400)} +0000")
        return repo.commit(files)[:7]

    return commit


def audited(repo, check):
    with standalone.open_standalone(Options(repo.root)) as context:
        return check(context, Evidence(context.code))


def pin(repo):
    audited(repo, lambda context, _: pins.write(context.executor, context.verifiers.sides.named("list")))


def only(result, rule):
    [found] = [found for found in result.findings if found.rule == f"audit/{rule}"]
    return found


def shallow_clone(repo):
    shallow = Repo(repo.root.with_name("clone"))
    shallow.git("pull", "-q", "--depth=1", repo.root.as_uri())
    return shallow


@pytest.mark.slow
def test_a_verifier_that_stopped_rejecting_is_traced_to_its_commit(repo, commit):
    commit({**GUARDING, **NO_TABS, **NO_TABS_CASES}, 30)
    assert audited(repo, verifier_health.check).findings == ()
    culprit = commit({PROGRAM: swap("> 3", "> 30")}, 20)
    commit({PROGRAM: append("# A comment.\n")}, 10)
    message = only(audited(repo, verifier_health.check), "stopped-working").message
    assert "eight.txt" in message
    assert f"last worked before {culprit}" in message


@pytest.mark.slow
def test_a_pending_verifier_is_listed_with_the_commit_that_made_it_so(repo, commit):
    commit(GUARDING, 50)
    since = commit({SETTINGS: 'targets = ["plans/*.txt"]\npending = true\n'}, 40)
    commit({SETTINGS: append("timeout = 30\n")}, 10)
    result = audited(repo, verifier_health.check)
    assert (result.status, fired(result)) == ("pass", ["pending"])
    assert f"pending since {since}" in result.findings[0].message
    commit({"plans/a.txt": "egg\n"})
    assert fired(audited(repo, verifier_health.check)) == ["already-met"]


@pytest.mark.slow
def test_a_patch_that_no_longer_applies(repo, commit):
    commit(
        {
            "motto": "yes\n",
            "verifiers/motto/verifier.toml": 'command = "grep yes motto || ! echo no"\n',
            "verifiers/motto/reference.md": "The motto says yes.\n",
            "verifiers/motto/bad/no.patch": "--- a/motto\n+++ b/motto\n@@ -1 +1 @@\n-yes\n+no\n",
        }
    )
    culprit = commit({"motto": "yes, please\n"})
    assert re.search(
        f"does not apply.*before {culprit}", only(audited(repo, verifier_health.check), "stopped-working").message
    )


def test_a_check_script_that_was_never_proven(repo, commit):
    commit({"README.md": "A project.\n"}, 50)
    added = commit(NO_TABS, 40)
    commit({"scripts/check_tabs.sh": append("# More.\n")})
    assert f"no committed bad case, since {added}" in only(audited(repo, verifier_health.check), "never-proven").message


def test_a_target_that_matches_nothing(repo, commit):
    commit(GUARDING, 9)
    gone = commit(moved(GUARDING, "monday.txt", "monday.md"), 5)
    commit({"README.md": "More.\n"})
    message = only(audited(repo, verifier_health.check), "guards-nothing").message
    assert "lists/*.txt" in message
    assert gone in message


def test_a_source_that_moved_on_until_the_verifier_follows_or_is_pinned(repo, commit):
    commit(SOURCED, 9)
    assert audited(repo, sources.check).findings == ()
    culprit = commit({"docs/lists.md": "Two at most.\n"}, 20)  # the order of commits counts, not their clocks
    commit(moved(SOURCED, "list/", "basket/"))
    assert culprit in only(audited(repo, sources.check), "source-moved").message
    commit({"verifiers/basket/verify.py": swap("> 3", "> 2")})
    assert audited(repo, sources.check).findings == ()
    commit({"docs/lists.md": "Two at the most.\n"})
    assert "Pinned 1 source" in repo.cli("verifier", "pin", "basket").stdout
    assert audited(repo, sources.check).findings == ()
    commit({})
    commit({"docs/lists.md": None})
    assert "is gone" in only(audited(repo, sources.check), "source-moved").message


@pytest.fixture
def site():
    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Page) as server:
        server.status, server.body = 200, b"three"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_url_that_no_longer_gives_its_digest_and_one_that_is_unreachable(repo, commit, site, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    commit({**PROVEN, SETTINGS: f'sources = ["http://127.0.0.1:{site.server_port}/rules"]\n'})
    assert fired(audited(repo, sources.check)) == ["source-unpinned"]
    pin(repo)
    assert audited(repo, sources.check).status == "pass"
    site.body = b"two"
    assert "since it was pinned on 20" in only(audited(repo, sources.check), "remote-source-moved").message
    site.status = 503
    result, pinned = audited(repo, sources.check), (repo.root / V / "pin.json").read_text()
    assert (result.status, "HTTP 503" in result.summary) == ("error", True)
    assert repo.cli("verifier", "pin", "list").returncode == 3
    assert (repo.root / V / "pin.json").read_text() == pinned


@pytest.mark.slow
def test_a_command_that_no_longer_gives_its_digest(repo, commit, tmp_path):
    rules = tmp_path / "rules"
    rules.write_text("three")
    commit({**PROVEN, SETTINGS: f'sources = [{{command = "cat {rules}"}}]\n'})
    pin(repo)
    assert audited(repo, sources.check).status == "pass"
    rules.write_text("two")
    assert fired(audited(repo, sources.check)) == ["remote-source-moved"]
    rules.unlink()
    assert audited(repo, sources.check).status == "error"


@pytest.mark.parametrize("text", ["{", '{"version": 2, "date": "2020-01-01"}', '{"version": 1, "date": "9999-01-01"}'])
def test_a_broken_pin_is_named(repo, commit, text):
    commit({**SOURCED, V + "pin.json": text})
    with pytest.raises(UsageError, match=r"verifiers/list/pin\.json: .*verifier pin list"):
        audited(repo, sources.check)


def test_samples_age_until_one_is_added_or_a_person_looks(repo, commit):
    born = commit(AGEING, 100)
    commit({**moved(AGEING, "eight", "many"), PROGRAM: append("# More.\n")})
    assert re.search(f"since {born}.*100 days", only(audited(repo, samples.check), "samples-aged").message)
    pin(repo)
    assert audited(repo, samples.check).status == "pass"
    commit({V + "pin.json": None, V + "good/one.txt": "egg\n"}, 89)
    assert audited(repo, samples.check).status == "pass"


def test_samples_drift_from_targets_that_keep_changing(repo, commit):
    commit(GUARDING)
    for number in range(9):
        commit({f"lists/{number}.txt": f"item{number}\n"})
    assert "samples-drifted" not in fired(audited(repo, samples.check))
    commit({"lists/monday.txt": "cream\n"})
    assert "in 10 commits" in only(audited(repo, samples.check), "samples-drifted").message


def test_a_verifier_that_accepts_the_wreck_of_a_good_case_is_too_loose(repo, commit):
    commit(PROVEN)
    assert "emptied or cut short or scrambled" in only(audited(repo, samples.check), "too-loose").message
    commit({PROGRAM: CHECK + "if items[-1:] != ['jam']:\n    sys.exit('no jam')\n"})
    assert audited(repo, samples.check).findings == ()


def test_a_shallow_clone_says_what_it_could_not_find_out(repo, commit):
    commit({**SOURCED, SETTINGS: SOURCED[SETTINGS] + AGEING[SETTINGS]}, 100)
    commit({"docs/lists.md": "Two.\n"})
    assert audited(repo, clone.check).findings == ()
    shallow = shallow_clone(repo)
    assert fired(audited(shallow, clone.check)) == ["shallow-clone"]
    for check in (sources.check, samples.check):
        result = audited(shallow, check)
        assert (result.status, "git fetch --unshallow" in result.summary) == ("error", True)


def test_history_follows_lines_through_edits_merges_and_the_working_tree(repo, commit):
    commit({"a b.py": "one\ntwo\nthree\n"})
    repo.git("checkout", "-qb", "side")
    commit({"a b.py": "zero\none\n2\nthree\n"})
    commit({"a b.py": "zero\none\nII\nthree\n"})
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "side", "-m", "Merge")
    repo.write({"a b.py": "zero\nii\nthree\nfour\n"})
    lines = audited(repo, lambda _, evidence: evidence.history.of_lines(["a b.py"]))["a b.py"]
    assert [sorted(commit.order for commit in line) for line in lines] == [[-1], [-2, -1, 0], [-2], [0]]


@pytest.mark.parametrize(
    ("check", "decay", "says"),
    [
        (canaries.in_lint, {"pyproject.toml": swap('["E", "F"]', "[]")}, "every file"),
        slow(
            canaries.in_lint,
            {"pyproject.toml": swap("[tool.ruff.lint]", "[tool.ruff]\nexclude=['cafe']\n[tool.ruff.lint]")},
            "none",
        ),
        slow(canaries.in_lint, {SOURCE: swap("def tip", "# ruff: noqa\ndef tip")}, SOURCE),
        slow(canaries.in_types, {"pyproject.toml": append("ignore_errors = true\n")}, "every file"),
        slow(
            canaries.in_tests,
            {"tests/conftest.py": "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"},
            TESTS,
        ),
    ],
)
def test_a_tool_that_can_no_longer_say_no(repo, commit, check, decay, says):
    commit(CAFE, 9)
    assert audited(repo, check).status == "pass"
    culprit = commit(decay, 5)
    message = only(audited(repo, check), "blind-tool").message
    assert says in message
    assert culprit in message


@pytest.mark.slow
def test_a_narrow_choice_of_rules_and_a_file_that_the_settings_spare_are_no_decay(repo, commit):
    commit(CAFE)
    commit({"pyproject.toml": swap('["E", "F"]', '["I"]\nper-file-ignores = {"cafe/__init__.py" = ["ALL"]}')})
    result = audited(repo, canaries.in_lint)
    assert (result.status, result.summary) == ("pass", "caught the planted lint error in 1 of 2 files")


@pytest.mark.slow
def test_often_changed_code_that_no_test_executes_or_checks(repo, commit):
    tests = "from cafe.fee import fee\n\ndef test_fee():\n    assert fee(1) {}\n"
    commit({**CAFE, "tests/test_fee.py": tests.format("!= ''"), "cafe/still.py": "def f():\n    return 1\n"})
    for rate in (2, 3, 4):
        commit({"cafe/fee.py": f"def fee(n):\n    return n * {rate}\n\ndef fine(n):\n    return n + {rate}\n"})
    result = audited(repo, coverage.check)
    assert [(f.rule, f.path, f.line) for f in result.findings] == [
        ("audit/often-changed-untested", "cafe/fee.py", 5),
        ("audit/often-changed-unchecked", "cafe/fee.py", 2),
    ]
    commit({"tests/test_fee.py": tests.format("== 4 and fine(1) == 5").replace("import fee", "import fee, fine")})
    assert audited(repo, coverage.check).findings == ()


def test_tests_that_have_long_not_run(repo, commit):
    old = """
        import sys
        import pytest

        @pytest.mark.skip(reason="flaky")
        def test_old(): ...

        @pytest.mark.xfail
        def test_broken(): assert False

        @pytest.mark.skipif(sys.platform != "nowhere", reason="elsewhere")
        def test_platform(): ...

        def test_optional(): pytest.importorskip("no_such_module")

        def test_recent(): ...
    """
    born = commit({"tests/test_a.py": old}, 200)
    commit({"tests/test_a.py": swap("def test_recent", "@pytest.mark.skip\ndef test_recent")}, 10)
    findings = audited(repo, skips.check).findings
    assert [found.message.split()[0] for found in findings] == ["test_old", "test_broken"]
    assert all(born in found.message for found in findings)


def test_a_judge_that_slipped_either_way(repo, commit, monkeypatch):
    monkeypatch.setenv("GATEKEEPER_JUDGE_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    bad = [each.question.text for each in known_diffs.bundled() if each.is_bad]
    with ModelServer() as server:
        commit({"gatekeeper.toml": f'[judge]\nprovider = "openai"\nmodel = "m1"\nurl = "{server.url}"\n'})
        server.answer = lambda question: REJECT if question in bad else APPROVE
        assert audited(repo, judge.check).status == "pass"
        for answer, slip in ((APPROVE, "approved the known-bad"), (REJECT, "rejected the known-good")):
            server.answer = lambda _, answer=answer: answer
            result = audited(repo, judge.check)
            assert (fired(result), slip in result.findings[0].message) == (["judge-slipped"], True)
        server.script = [(401, {}, {})]
        assert audited(repo, judge.check).status == "error"


def test_the_command_prints_a_report_and_leaves_the_repository_alone(repo, commit):
    commit({**SOURCED, "gatekeeper.toml": '[severity]\n"audit/too-loose" = "off"\n'}, 9)
    commit({"docs/lists.md": "Two.\n"})
    done = repo.cli("audit", "--format", "json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"], repo.git("status", "--porcelain")) == (1, "fail", "")
    assert [found["rule"] for rung in report["rungs"] for found in rung["findings"]] == ["audit/source-moved"]


def test_the_page_stands_alone_and_keeps_text_as_text():
    hostile = '<script>alert("é")</script>'
    facts = {
        "now": 2e9,
        "timelines": [{"name": hostile, "changes": {"sources": [1.9e9], "cases": []}}],
        "files": [{"path": hostile.replace("/", ""), "commits": 0, "statements": 4, "executed": 1}],
    }
    found = finding("audit/too-loose", hostile, hostile, fix=hostile, detail=hostile)
    page = render(Report("", "abc", (RungResult("samples", Status.PASS, hostile, (found,), facts=facts),)), "html")
    assert page.count("<svg") == 2
    assert "2030-03-17" in page
    assert page.isascii()
    assert not re.search(r"<script|src=|href=|url\(", page)


def test_a_suite_that_ends_in_an_error_is_run_only_once(repo, monkeypatch):
    runs = []

    def refuse(_launcher, _trial, experiment, *_):
        runs.extend([1] * (experiment.tests is None))
        raise GateError("the tests checked other code")

    monkeypatch.setattr("gatekeeper.testing.launcher.Launcher.run", refuse)
    repo.propose({}, {"gatekeeper.toml": "[lint]\nenabled = false\n[mypy]\nenabled = false\n"})
    errors = [
        result.name
        for result in audited(repo, lambda context, _: gatekeeper.audit.run(context)).rungs
        if result.status == "error"
    ]
    assert (errors, runs) == (["tests", "coverage", "skips"], [1])
