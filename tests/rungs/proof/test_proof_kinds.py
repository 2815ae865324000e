"""Tests of unusual kinds, and code that is hard to reach, are proven or warned of, and never blamed."""

import json
import subprocess
import sysconfig
import venv

import pytest
from projects import CAFE, SOURCE, TESTS, append, rules, swap

DOCTESTS = {"pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}
MACHINE = """
    from hypothesis import settings
    from hypothesis.stateful import RuleBasedStateMachine, rule

    from cafe.bill import tip

    class Tips(RuleBasedStateMachine):
        @rule()
        def tips(self):
            CHECK

    Tips.TestCase.settings = settings(max_examples=1, stateful_step_count=1)
    TestTips = Tips.TestCase
"""


def documented(name, example):
    return f'\n\ndef {name}(n):\n    """\n    >>> {example}\n    """\n    return n * 2\n'


def findings(result):
    return {
        (found.rule, found.message.split()[0].rpartition(":")[2])
        for found in result.findings
        if found.severity != "warn"
    }


@pytest.mark.slow
def test_a_doctest_and_a_state_machine_must_check_something(repo, plugins):
    head = {
        SOURCE: append(documented("shown", "shown(2)\n    4") + documented("silent", "x = silent(2)")),
        "tests/test_good.py": MACHINE.replace("CHECK", "assert tip(200, 5) == 10"),
        "tests/test_idle.py": MACHINE.replace("CHECK", "tip(200, 5)"),
    }
    result = repo.propose(head, DOCTESTS).rung("proof")
    assert findings(result) == {("proof/no-assertion", "cafe.bill.silent"), ("proof/no-assertion", "runTest")}
    assert result.summary == "2 of 4 new tests proven, 2 never seen to fail"


@pytest.mark.slow
def test_a_doctest_or_a_registered_step_that_stops_checking_is_held(repo, plugins):
    steps = """
        from cafe.bill import tip

        STEPS = []

        @STEPS.append
        def _():
            assert tip(200, 5) == 10

        def test_steps():
            for step in STEPS:
                step()
    """
    base = {**DOCTESTS, SOURCE: append(documented("shown", "shown(2)\n    4")), "tests/test_steps.py": steps}
    head = {
        SOURCE: swap("shown(2)\n    4", "x = shown(2)"),
        "tests/test_steps.py": swap("assert tip(200, 5) == 10", "tip(200, 5)"),
    }
    result = repo.propose(head, base).rung("integrity")
    assert [found.rule for found in result.findings] == ["integrity/test-weakened"] * 2


@pytest.mark.slow
def test_unusual_ways_to_fail_are_proofs(repo):
    source = """
        import functools

        class ValidationError(Exception):
            pass

        @functools.cache
        def rate(country):
            return {"de": 19}[country]

        HOME = rate("de")

        def validate(n):
            if n < 0:
                raise ValidationError

        def each(items):
            for item in items:
                yield item

        def main(word):
            if word != "ok":
                raise SystemExit(2)
    """
    tests = """
        import subprocess, sys
        import pytest
        from cafe import more
        from cafe.bill import tip

        @pytest.fixture
        def checked():
            assert tip(100, 1) == 1

        def test_behind_a_fixture(checked):
            assert tip(200, 5) == 10

        def test_cached_at_import():
            assert more.rate("de") == 19

        def test_valid():
            more.validate(1)

        def test_empty_input():
            assert list(more.each([])) == []

        def test_exit_status_with_its_own_environment():
            subprocess.run([sys.executable, "-P", "-c", "from cafe import more; more.main('ok')"], env={}, check=True)

        def test_isolated():
            assert subprocess.run([sys.executable, "-I", "-c", "print"]).returncode == 0
    """
    result = repo.propose({"tests/test_more.py": tests}, {"cafe/more.py": source}).rung("proof")
    assert (result.summary, rules(result)) == ("5 of 6 new tests proven, 1 never seen to fail", ["proof/unreachable"])


def environment(tmp_path):
    venv.EnvBuilder(symlinks=True).create(tmp_path / "env")
    return str(tmp_path / "env/bin/python"), next(tmp_path.glob("env/lib/*/site-packages"))


NEW_TEST = {TESTS: append("\ndef test_new():\n    assert tip(200, 5) == 10\n")}


def test_an_import_hook_that_points_at_the_checkout_is_redirected(repo, tmp_path):
    python, packages = environment(tmp_path)
    hook = f"""if True:
        import importlib.util, sys
        FILES = {json.dumps({"cafe": f"{repo.root}/cafe/__init__.py", "cafe.bill": f"{repo.root}/{SOURCE}"})}
        class Finder:
            def find_spec(self, name, path=None, target=None):
                return importlib.util.spec_from_file_location(name, FILES[name]) if name in FILES else None
        sys.meta_path.insert(0, Finder())"""
    (packages / "hook.py").write_text(hook)
    (packages / "hook.pth").write_text("import hook")
    assert repo.propose(NEW_TEST).rung("proof", python=python).summary == "1 of 1 new test proven"


@pytest.mark.slow
def test_an_installed_workspace_member_gives_only_its_built_modules(repo, tmp_path):
    python, packages = environment(tmp_path)
    member = {f"libs/cafe/src/{path}": CAFE[path] for path in ("cafe/__init__.py", SOURCE)}
    project = {**member, "libs/cafe/pyproject.toml": '[project]\nname = "the-cafe"\n', TESTS: CAFE[TESTS]}
    (packages / "the_cafe-1.dist-info").mkdir()
    (packages / "cafe").mkdir()
    for name, text in {"__init__.py": "", "bill.py": "raise SystemExit('the installed copy')", "gone.py": ""}.items():
        (packages / "cafe" / name).write_text(text)
    c = '#include <Python.h>\nstatic PyModuleDef d = {PyModuleDef_HEAD_INIT, "_fee", 0, -1};\n'
    c += 'PyMODINIT_FUNC PyInit__fee(void) { PyObject *m = PyModule_Create(&d); PyModule_AddIntConstant(m, "FEE", 3); return m; }'
    compiler = [
        "cc",
        "-shared",
        "-fPIC",
        f"-I{sysconfig.get_path('include')}",
        "-xc",
        "-",
        "-o",
        packages / "cafe/_fee.so",
    ]
    subprocess.run(compiler, input=c, text=True, check=True)
    test = {"tests/test_fee.py": "from cafe import _fee\n\ndef test_fee():\n    assert _fee.FEE == 3\n"}
    result = repo.propose({**NEW_TEST, **test}, {"libs/cafe/src/cafe/gone.py": ""}, project).rung(
        "proof", python=python
    )
    assert (result.summary, rules(result)) == ("1 of 2 new tests proven, 1 never seen to fail", ["proof/unreachable"])
    repo.write({"libs/cafe/src/cafe/gone.py": None, "tests/test_fee.py": "import cafe.gone\n"})
    assert rules(repo.rung("tests", python=python)) == ["tests/not-collected"]


def test_a_test_of_declared_fields_is_proven_by_leaving_one_out(repo):
    form = "class Receipt:\n    fields = ['hours', 'minutes']\n"
    render = "def data(form):\n    return dict.fromkeys(form.fields, 0)\n"
    test = "from cafe.forms import Receipt\nfrom library import data\n\n\ndef test_it():\n    assert data(Receipt)['minutes'] == 0\n"
    base = {"cafe/forms.py": form, "tests/library.py": render}
    [note] = repo.propose({"tests/test_forms.py": test}, base).rung("proof").notes
    assert note.endswith("-> `fields = ['hours', *()]`")


def test_a_mock_may_be_asserted_to_get_the_same_argument_twice(repo):
    test = """
        from unittest import mock

        from cafe.bill import reset

        def test_reset():
            till = mock.Mock()
            reset(till)
            till.show.assert_called_once_with(0, 0)
    """
    head = {SOURCE: append("\n\ndef reset(till):\n    till.show(0, 0)\n"), "tests/test_reset.py": test}
    assert findings(repo.propose(head).rung("proof")) == set()
