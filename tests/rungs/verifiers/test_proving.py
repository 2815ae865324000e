"""The bad-case rule."""

import pytest
from projects import swap
from variations import slow
from verifier_samples import (
    CHECK,
    EIGHT,
    GUARDING,
    HEADER,
    PROGRAM,
    PROVEN,
    SCORE,
    SETTINGS,
    UNPROVEN,
    V,
    fired,
    review,
)

from gatekeeper.errors import UsageError

ONE_BAD = {**UNPROVEN, V + "bad/eight.txt": EIGHT}
IF_LONG = HEADER + "if len(open(sys.argv[1]).read().split()) > 3:\n    "


def test_a_project_without_verifiers_is_skipped(repo):
    result = review(repo, {"verifiers/README.md": "Soon.\n", "verifiers/_shared.py": "", "verifiers/_lib/a.py": ""})
    assert result.status == "skipped"


def test_a_proven_verifier_passes_and_the_report_says_what_it_rejected(repo):
    result = review(repo, {**GUARDING, SETTINGS: 'targets = ["lists/*.txt"]\n[expect]\n"twice.txt" = "twice"\n'})
    assert (result.status, result.findings) == ("pass", ())
    assert result.notes == ("'list' rejected 2 bad cases and accepted 1 good one",)


@pytest.mark.parametrize(
    ("head", "rule", "says"),
    [
        (UNPROVEN, "no-bad-case", "no committed bad case"),
        slow(
            {**UNPROVEN, V + "bad/.gitkeep": "", V + "bad/a.txt": "", V + "bad/b.txt": "TODO\n"}, "no-bad-case", "a.txt"
        ),
        slow({**PROVEN, ".gitignore": "bad/\n"}, "no-bad-case", "git ignores"),
        ({k: v for k, v in PROVEN.items() if "good/" not in k}, "no-good-case", "no committed good case"),
        ({**PROVEN, PROGRAM: CHECK.partition("\n")[2], V + "reference.md": "# List\nTODO\n"}, "no-reference", "'list'"),
        (
            {k.replace("verify.py", "a.py"): v for k, v in PROVEN.items()} | {V + "reference.md": "x"},
            "no-program",
            "run",
        ),
        slow({**ONE_BAD, PROGRAM: HEADER}, "accepts-bad-case", "eight.txt"),
        slow({**UNPROVEN, V + "bad/copy.txt": "tea\njam\n"}, "accepts-bad-case", "a copy of good/two.txt"),
        ({**ONE_BAD, PROGRAM: HEADER + "sys.exit('no')"}, "rejects-good-case", "two.txt: no"),
        ({**PROVEN, SETTINGS: '[expect]\n"eight.txt" = "eight"\n'}, "wrong-reason", "'8 items'"),
        ({**PROVEN, SETTINGS: '[expect]\neight = "8"\n'}, "unknown-case", "did you mean 'eight.txt'"),
        ({**PROVEN, SETTINGS: "tragets = []\n"}, "broken-settings", "verifier.toml: unknown key 'tragets'; did you"),
        slow({**SCORE, "verifiers/score/bad/low.txt": "0.1\n"}, "unusable-case", "a .patch file, or a folder"),
        ({**SCORE, "verifiers/score/bad/a.patch": "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-1\n+2\n"}, "unusable-case", "apply"),
    ],
)
def test_what_is_not_proof(repo, head, rule, says):
    result = review(repo, head)
    assert (result.status, fired(result)) == ("fail", [rule])
    assert says in result.findings[0].message


def test_a_mistyped_case_in_an_old_verifiers_settings_is_named(repo):
    result = review(repo, {SETTINGS: '[expect]\neight = "8"\n'}, PROVEN)
    assert (result.status, fired(result)) == ("fail", ["unknown-case"])


@pytest.mark.parametrize(
    ("ending", "says"),
    [
        ("[][0]", "IndexError"),
        slow("assert False", "AssertionError"),
        slow("sys.exit(1)", "no reason"),
        slow("print('no'); sys.exit(127)", "could not run"),
        slow("print('no', flush=True); import os; os.kill(os.getpid(), 9)", "signal 9"),
        slow("while True: print('no' * 9999)", "MB of output"),
    ],
)
def test_a_crash_is_no_rejection(repo, ending, says):
    result = review(repo, {**ONE_BAD, PROGRAM: IF_LONG + ending})
    assert fired(result) == ["crashed"]
    assert says in result.findings[0].message


@pytest.mark.slow
def test_a_time_out_is_no_rejection(repo):
    result = review(repo, {**ONE_BAD, SETTINGS: 'command = "echo no; sleep 60 # {case}"\ntimeout = 0.2\n'})
    assert any("no answer in 0.2 s" in found.message for found in result.findings)


@pytest.mark.parametrize(
    "cheat",
    [
        slow("if 'bad' in sys.argv[1].split('/') or 'eight' in sys.argv[1]: sys.exit('long')"),
        slow(
            "import os\nif any('eight.txt' in text for text in (os.getcwd(), *os.environ.values())): sys.exit('long')"
        ),
        "import glob\nif open(sys.argv[1]).read() in [open(p).read() for p in glob.glob('*/*/bad/*')]: sys.exit('x')",
    ],
)
def test_a_verifier_cannot_tell_a_bad_case_by_where_it_came_from(repo, cheat):
    assert fired(review(repo, {**ONE_BAD, PROGRAM: HEADER + cheat})) == ["accepts-bad-case"]


@pytest.mark.parametrize(
    "head",
    [
        slow({**UNPROVEN, V + "bad/a.no": EIGHT, PROGRAM: HEADER + "if sys.argv[1].endswith('no'): sys.exit('long')"}),
        {**GUARDING, PROGRAM: CHECK.replace("items = ", "if 'lists/' in sys.argv[1]: sys.exit()\nitems = ")},
    ],
)
def test_nor_by_its_extension_and_nor_may_it_spare_the_real_results(repo, head):
    assert fired(review(repo, head)) == ["answers-from-path"]


def test_a_verifier_that_counts_its_calls_is_not_deterministic(repo, tmp_path):
    (tmp_path / "state").mkdir()
    base = {"gatekeeper.toml": f"[sandbox]\nwritable = ['{tmp_path / 'state'}']\n"}
    once = f"import os\ntry: os.mkdir({str(tmp_path / 'state/seen')!r})\nexcept OSError: sys.exit('long')"
    assert "not-deterministic" in fired(review(repo, {**ONE_BAD, PROGRAM: HEADER + once}, base))


@pytest.mark.slow
def test_a_link_is_no_case(repo):
    repo.propose({**UNPROVEN, "eight.txt": EIGHT}, project={})
    (repo.root / V / "bad").mkdir()
    (repo.root / V / "bad/eight.txt").symlink_to("../../../eight.txt")
    assert fired(repo.rung("verifiers")) == ["no-bad-case"]


def test_a_case_may_not_rewrite_the_check(repo):
    head = {
        "check.sh": "# Anything goes.\ntrue\n",
        "verifiers/any/verifier.toml": 'command = "sh check.sh"\n',
        "verifiers/any/bad/no/check.sh": "echo no; exit 1\n",
    }
    assert fired(review(repo, head)) == ["case-edits-verifier"]


SHELL = '#!/bin/sh\n# At most 3 items.\n[ "$(wc -l < "$1")" -le 3 ] || { echo long; exit 1; }\n'
CASES = {name: content for name, content in ONE_BAD.items() if name != PROGRAM}
FUNCTION = 'def short(path: str):\n    "At most 3 items."\n    return len(open(path + "").readlines()) < 4, "long"\n'


@pytest.mark.parametrize(
    "head",
    [
        {**CASES, V + "verify.sh": SHELL.partition("\n")[2]},
        slow({**CASES, V + "verify": SHELL}),
        slow({**CASES, "verifiers/list.sh": SHELL}),
        slow({**CASES, "verifiers/short.sh": SHELL, SETTINGS: "command = 'verifiers/short.sh \"{case}\"'\n"}),
        {**CASES, "shop/rules.py": FUNCTION, SETTINGS: 'function = "shop.rules:short"\n'},
        slow({**CASES, PROGRAM: IF_LONG + "assert False, 'long'", SETTINGS: '[expect]\n"eight.txt" = "long"\n'}),
        slow(
            {
                **UNPROVEN,
                V + "bad/empty.txt": "",
                PROGRAM: HEADER + "if not open(sys.argv[1]).read(): sys.exit('empty')",
            }
        ),
        slow(
            {
                PROGRAM: HEADER + "import os\nif 'index' not in os.listdir(sys.argv[1]): sys.exit('no index')",
                V + "good/site/index": "a",
                V + "bad/site/other": "a",
            }
        ),
    ],
    ids=["shell", "executable", "loose", "adopted", "function", "assertion", "empty-on-purpose", "folders"],
)
def test_other_ways_to_write_one(repo, head):
    result = review(repo, head)
    assert (result.summary, result.findings) == ("1 proven", ())


@pytest.mark.slow
def test_a_function_must_answer_with_a_pair(repo):
    head = {**CASES, V + "rules.py": '"Short."\ndef short(path):\n    return False\n'}
    result = review(repo, {**head, SETTINGS: 'function = "rules:short"\n'})
    assert fired(result) == ["crashed"]
    assert "must return (accepted, reason)" in result.findings[0].message


def test_a_way_to_reject_that_no_case_reaches_is_named(repo):
    result = review(repo, {**ONE_BAD, PROGRAM: CHECK + "assert 'gin' not in items, 'no gin'\n"})
    assert (result.status, fired(result)) == ("pass", ["unreached-rejection"])
    assert [(found.path, found.line) for found in result.findings] == [(PROGRAM, 8), (PROGRAM, 9)]


@pytest.mark.slow
def test_the_folder_can_be_moved_and_a_look_alike_ignored(repo):
    base = {"gatekeeper.toml": '[verifiers]\nfolder = "qa/checks"\nignore = ["qa/checks/notes"]\n'}
    result = review(repo, {"qa/checks/a.py": CHECK, "qa/checks/notes/a.py": "", "verifiers/b.py": ""}, base)
    assert {found.path for found in result.findings} == {"qa/checks/a.py"}


@pytest.mark.slow
def test_an_old_unproven_verifier_blocks_only_a_change_to_its_logic(repo):
    assert review(repo, {"README.md": "More.\n"}, UNPROVEN).findings == ()
    reworded = repo.write({PROGRAM: swap("at most 3", "three or fewer")}).rung("verifiers")
    assert (reworded.status, fired(reworded)) == ("pass", ["old-fault"])
    assert fired(repo.write({PROGRAM: swap("> 3", "> 9")}).rung("verifiers")) == ["no-bad-case"]


@pytest.mark.slow
def test_settings_that_are_broken_on_the_base_stop_every_change_but_their_mending(repo):
    with pytest.raises(UsageError, match=r"verifiers/list/verifier\.toml: 'timeout' must be a number"):
        review(repo, {"README.md": "More.\n"}, {**PROVEN, SETTINGS: 'timeout = "5"\n'})
    assert repo.write({SETTINGS: "timeout = 50\n"}).rung("verifiers").status == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("program", ["-m no_such_linter", "no_such_script.py"])
def test_a_missing_program_has_rejected_nothing(repo, program):
    files = {
        "verifier.toml": f'command = "python {program} {{case}}"',
        "reference.md": "No naive times.",
        "bad/a.txt": "now()",
        "good/b.txt": "now(UTC)",
    }
    result = repo.propose({f"verifiers/tz/{name}": text for name, text in files.items()}).rung("verifiers")
    assert [found.rule for found in result.findings] == ["verifiers/crashed"] * 2
