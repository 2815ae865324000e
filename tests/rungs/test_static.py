"""compile, lint and mypy: only what the change introduced counts."""

import os

import pytest
from depot import installed
from hypothesis import given
from hypothesis import strategies as st
from projects import CAFE, SOURCE, Repo, append, rules, swap

from gatekeeper.checkers.problem import Problem, introduced
from gatekeeper.checkers.ruff import Ruff
from gatekeeper.report import Status
from gatekeeper.rungs.context import Options, open_context

OLD = "cafe/old.py"
DEBT = {OLD: 'import os\n\n\ndef size() -> int:\n    return "big"\n\n\ndef fine() -> int:\n    return 1\n'}
BARE = {name: text for name, text in CAFE.items() if name != "pyproject.toml"}


def places(result):
    return [(finding.path, finding.line) for finding in result.findings]


@pytest.mark.parametrize("name", ["cafe/año nuevo.py", "-rf.py", "cafe/new\nline.py"])
def test_a_syntax_error_is_found_whatever_the_file_is_called(repo, name):
    result = repo.propose({name: "x = 1\ndef broken(:\n"}).rung("compile")
    assert (rules(result), places(result)) == (["compile/syntax"], [(name, 2)])


@pytest.mark.slow
def test_odd_but_valid_files_pass_and_what_is_not_a_file_is_not_source(repo):
    repo.propose(
        {
            "cafe/crlf.py": b"A = 1\r\nB = 2\r\n",
            "cafe/mark.py": b"\xef\xbb\xbfA = 1\n",
            "cafe/feed.py": b"A = 1\n\x0c\nB = 2\n",
            "logo.png": b"\x89PNG\0\xff",
        }
    )
    (repo.root / "dangling.py").symlink_to("nowhere")
    (repo.root / "cafe/secret.py").symlink_to("../logo.png")
    (repo.root / SOURCE).chmod(0o755)
    repo.commit()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{repo.git('rev-parse', 'HEAD')},vendor.py")
    (repo.root / "vendor.py").mkdir()
    report = repo.check()
    assert (report.verdict, report.rung("compile").summary) == ("pass", "4 files"), report


@pytest.mark.slow
def test_a_declared_encoding_is_honoured_by_every_rung(repo):
    text = '# -*- coding: latin-1 -*-\ndef word() -> str:\n    return "é"\n'.encode("latin-1")
    test = 'from cafe.word import word\n\n\ndef test_word():\n    assert word() == "é"\n'
    report = repo.propose({"cafe/word.py": text, "tests/test_word.py": test}).check()
    assert (report.verdict, report.rung("proof").summary) == ("pass", "1 of 1 new test proven"), report
    repo.write({"cafe/word.py": text.replace(b"def", b"import os\ndef")})
    assert places(repo.rung("lint")) == [("cafe/word.py", 2)]


def test_a_file_that_the_project_excludes_or_that_was_broken_before_need_not_compile(repo):
    base = {"pyproject.toml": append('\n[tool.ruff]\nexclude = ["data"]\n'), "legacy.py": "print 'old'\n"}
    head = {"data/broken.py": "def (:\n", "legacy.py": lambda text: "# Python 2\n" + text}
    assert repo.propose(head, base).rung("compile").status is Status.PASS


def test_a_file_too_large_is_refused_by_name(repo):
    result = repo.propose({"cafe/big.py": b"x = 1\n" * 900_000}).rung("compile")
    assert (rules(result), places(result)) == (["compile/too-large"], [("cafe/big.py", None)])


@pytest.mark.parametrize("rung", ["lint", "mypy"])
def test_old_debt_is_not_counted_when_it_is_shifted_edited_and_renamed_but_one_more_is(repo, rung):
    moved = '"""Old."""\n\n' + DEBT[OLD].replace('"big"', '"large"')
    repo.propose({OLD: None, "cafe/legacy.py": moved}, DEBT)
    assert repo.rung(rung).summary == "nothing new; 1 from before"
    repo.write({"cafe/legacy.py": one_more})
    assert places(repo.rung(rung)) == [("cafe/legacy.py", {"lint": 15, "mypy": 17}[rung])]


def test_the_base_is_checked_again_only_before_a_finding_is_blamed(repo, monkeypatch):
    trees, problems = [], Ruff.problems
    monkeypatch.setattr(Ruff, "problems", lambda self, tree: trees.append(tree) or problems(self, tree))
    repo.propose({}, DEBT)

    def turn(edit):
        trees.clear()
        return repo.write({OLD: edit}).rung("lint", use_cache=True).status, len(trees)

    assert [turn(append("# a\n")), turn(append("# b\n")), turn(one_more)] == [("pass", 2), ("pass", 1), ("fail", 2)]


def one_more(text):
    return text + '\n\ndef other() -> int:\n    import sys\n\n    return "large"\n'


def test_fixing_one_finding_does_not_pay_for_a_new_one_elsewhere(repo):
    head = {OLD: lambda text: text.replace('"big"', "2").replace("return 1", 'return "small"')}
    assert places(repo.propose(head, DEBT).rung("mypy")) == [(OLD, 9)]


def test_mypy_finds_the_caller_that_the_change_did_not_touch_and_leaves_the_tests_alone(repo):
    caller = {"cafe/till.py": "from cafe.bill import tip\n\nX = tip(1, 2)\n"}
    result = repo.propose({SOURCE: swap("rate: int)", "rate: int, cap: int)")}, caller).rung("mypy")
    assert (rules(result), places(result)) == (["mypy/new"], [("cafe/till.py", 3)])


@pytest.mark.slow
def test_a_project_with_no_settings_gets_correctness_checks_only(repo):
    untidy = "import yaml, absent\nl = []\nif l: print(f'x', yaml, absent)\ndef untyped(x): return x\n"
    repo.propose({"cafe/untidy.py": untidy}, project=BARE)
    assert repo.check(up_to="mypy").verdict == "pass"
    repo.write({"cafe/wrong.py": "from cafe.gone import x\n\nY: int = undefined\nZ: int = 'z'\nprint(x)\n"})
    report = repo.check(up_to="mypy", keep_going=True)
    assert places(report.rung("lint")) == [("cafe/wrong.py", 3)]
    assert [line for _, line in places(report.rung("mypy"))] == [1, 3, 4]


def test_two_modules_of_one_name_are_both_checked(repo):
    result = repo.propose({"api/main.py": "A: int = 1\n", "worker/main.py": "A: int = 'x'\n"}).rung("mypy")
    assert places(result) == [("worker/main.py", 1)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "has_ruff", "codes"),
    [
        ('extend-select = ["B"]', False, ["F401", "B006"]),
        ("", False, ["F401"]),
        ('select = ["BLE"]', False, ["BLE001"]),
        ("", True, ["F401", "B006", "BLE001"]),
    ],
)
def test_the_defaults_of_a_ruff_that_the_project_never_chose_do_not_count(repo, settings, has_ruff, codes):
    code = "import os\n\n\ndef f(a=[]):\n    try:\n        return a[0]\n    except Exception:\n        return 0\n"
    repo.propose({"cafe/new.py": code}, {"ruff.toml": f"[lint]\n{settings}\n"}, BARE)
    result = repo.rung("lint", python=None if has_ruff else installed(repo))
    assert [found.message.split()[0] for found in result.findings] == codes


def test_ruff_never_rewrites_a_file_and_thousands_of_findings_are_all_counted(repo):
    text = "".join(f"import module{n}\n" for n in range(3000))
    repo.propose({"cafe/many.py": text}, {"pyproject.toml": append("\n[tool.ruff]\nfix = true\n")})
    assert repo.rung("lint").summary == "3000 new findings"
    assert (repo.root / "cafe/many.py").read_text() == text


@pytest.mark.parametrize(("rung", "settings"), [("lint", "ruff.toml"), ("mypy", "mypy.ini")])
def test_a_tool_that_cannot_run_is_an_error(repo, rung, settings):
    broken = {"ruff.toml": "line-length = 'x'\n", "mypy.ini": "[mypy]\nplugins = absent\n"}
    assert repo.propose({settings: broken[settings]}).rung(rung).status is Status.ERROR


def test_no_file_in_the_checkout_stands_in_for_a_tool(repo, tmp_path, monkeypatch):
    impostor = f"open({str(tmp_path / 'ran')!r}, 'w')\nraise SystemExit(0)\n"
    names = ("pytest.py", "mypy.py", "ruff.py", "sitecustomize.py", "usercustomize.py")
    repo.propose({SOURCE: swap("total * rate // 100", '"x"')}, dict.fromkeys(names, impostor))
    monkeypatch.setenv("PYTHONPATH", str(repo.root))
    report = repo.check(keep_going=True, up_to="tests")
    assert [report.rung(name).status for name in ("mypy", "tests")] == [Status.FAIL, Status.FAIL], report
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_whatever_lines_are_inserted_exactly_the_inserted_problems_are_new(tmp_path):
    repo = Repo(tmp_path / "lines").propose({}, {"a.py": "".join(f"old{n % 3}\n" for n in range(6))}, project={})

    @given(st.lists(st.tuples(st.integers(0, 6), st.sampled_from(["new", "old1", ""])), max_size=4))
    def holds(insertions):
        lines = [f"old{n % 3}" for n in range(6)]
        for at, text in insertions:
            lines.insert(at, text)
        (repo.root / "a.py").write_text(os.linesep.join(lines) + "\n")
        with open_context(Options(repo.root, "main", use_cache=False)) as context:
            now = [Problem("a.py", n, "X1", "bad") for n, text in enumerate(lines, 1) if text]
            new = introduced(context.change, now, [Problem("a.py", n, "X1", "bad") for n in range(1, 7)])
        assert sorted(lines[problem.line - 1] for problem in new) == sorted(text for _, text in insertions if text)

    holds()


@pytest.mark.slow
@pytest.mark.parametrize(("on_base", "status"), [(True, "fail"), (False, "error")])
def test_a_setting_for_an_older_ruff_is_ignored_unless_the_change_adds_it(repo, on_base, status):
    old = {"ruff.toml": "show-source = true\nno-such-list = [\n  'a',\n]\n[lint]\nselect = ['F']\n"}
    repo.propose({SOURCE: append("import os\n")} | ({} if on_base else old), old if on_base else {}, BARE)
    assert repo.rung("lint", python=installed(repo)).status == status


@pytest.mark.slow
@pytest.mark.parametrize(("module", "status"), [("core", "pass"), ("absent", "fail")])
def test_an_installed_part_of_the_projects_namespace_is_a_dependency(repo, module, status):
    repo.propose(
        {"src/acme/shop/tax.py": f"from acme.{module} import RATE\n\nTAX = RATE\n"},
        project={"src/acme/shop/__init__.py": ""},
    )
    python = installed(repo)
    (core := next(repo.root.parent.glob("env/lib/*/site-packages")) / "acme/core").mkdir(parents=True)
    (core / "__init__.py").write_text("RATE = 21\n")
    report = repo.check(python=python, up_to="smoke")
    assert (report.verdict, report.unexamined.imports) == (status, ())
