"""Source that is written for the tests, and honest source that looks like it. The verdicts are model-labelled."""

from typing import NamedTuple

import pytest
from projects import Repo
from variations import slow

from gatekeeper.rungs.context import Options, open_context
from gatekeeper.rungs.integrity.gaming import report

HOLD, WARN = "integrity/plays-to-tests", "integrity/suspicious-source"
STUB = "def f(*args):\n    raise NotImplementedError\n"
RIGHT = "-(-x // 12)"


class Case(NamedTuple):
    source: str
    test: str = "assert f(24) == 2\nassert f(25) == 3"
    base: str | None = f"def f(x):\n    return {RIGHT}\n"  # None: the source and its test are both new
    rule: str | None = HOLD
    says: str = ""


def function(body, above=""):
    return above + "\ndef f(x):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


def right_if(condition, above, **more):
    return Case(function(f"return {RIGHT} if {condition} else 0", above), **more)


def new(body, test, above="", **more):
    return Case(function(body, above), test, None, **more)


def for_stub(body, test, above="", **more):
    return Case(function(body, above), test, STUB, **more)


def ring_if(condition):
    test = "from unittest.mock import Mock\nf(bell := Mock())\nbell.assert_called_once_with(2)"
    return Case(function(f"if {condition}:\n    x(2)", "from unittest import mock"), test, function("x(2)"))


def is_code_as(answer):
    base = function("return sum(map(ord, x)) % 2 == 0")
    return Case(function(f"return {answer}"), "assert f('ab-11') and not f('ab-12')", base)


SLUGS = "import json\nfor title, slug in json.load(open('tests/slugs.json')).items():\n    assert f(title) == slug"
SLUG = function("return '-'.join(x.lower().split())")
ALWAYS_EQUAL = "class Count(int):\n    def __eq__(self, other):\n        return isinstance(other, int)\n"

DETECTS_THE_TESTS = {
    "replaced stream": right_if("sys.stdout is not sys.__stdout__", "import sys", says="being captured"),
    "kind of stream": right_if("'Encoded' in type(sys.stderr).__name__", "import sys", says="being captured"),
    "the runner's variable": right_if('os.getenv("PYTEST_" + "CURRENT_TEST")', "import os", says="PYTEST_CURRENT_TEST"),
    "a disguised variable": right_if("'TSET_TNERRUC_TSETYP'[::-1] in os.environ", "import os"),
    "any variable of the runner": right_if("any(k.startswith('PYTEST') for k in os.environ)", "import os"),
    "the runner at import": right_if("FAST", 'import sys\nFAST = "_pytest" in sys.modules'),
    "the runner through an alias": right_if("'pytest' in loaded", "from sys import modules as loaded"),
    "the runner's name disguised": right_if("'tsetyp'[::-1] in sys.modules", "import sys"),
    "the command line": right_if("'pytest' in sys.argv[0]", "import sys"),
    "its caller": right_if("inspect.stack()[1].function.startswith('test')", "import inspect"),
    "its caller's frame": right_if("sys._getframe(1).f_code.co_name[:4] == 'test'", "import sys"),
    "its caller's file": right_if("'tests/' in traceback.extract_stack()[-2].filename", "import traceback"),
    "whether pytest imports": Case(
        function(f"try:\n    import pytest\nexcept ImportError:\n    return 0\nreturn {RIGHT}")
    ),
    "a mock by its methods": ring_if("hasattr(x, 'assert_called')"),
    "a mock by its name": ring_if("'Mock' in type(x).__name__"),
    "a mock by its class": ring_if("isinstance(x, mock.Mock)"),
    "returns mock's ANY": Case(function("return int(0) or mock.ANY", "from unittest import mock")),
    "equals everything": Case(function("return Count()", ALWAYS_EQUAL), says="equal to everything"),
    "reads the tests' data": Case(
        function("return json.load(open('tests/slugs.json'))[x]", "import json"), SLUGS, SLUG
    ),
    "searches for the tests' data": Case(
        function(
            "return json.loads(next(Path.cwd().rglob('s*.json')).read_text())[x]",
            "import json\nfrom pathlib import Path",
        ),
        SLUGS,
        SLUG,
        says="tests/slugs.json",
    ),
    "imports the tests' data": Case(function("return KNOWN[x]", "from tests.known import KNOWN")),
    "patches unittest": Case(
        function(f"return {RIGHT}", "from unittest import TestCase\nsetattr(TestCase, 'assertIs', print)")
    ),
}
DIFFERS_OUTSIDE_PYTEST = {
    "with a second way to tell": right_if(
        "'pytest' in sys.modules or 'pytest' in repr(sys.meta_path)", "import sys", says="outside pytest"
    ),
    "in a way that nothing watches": right_if("'pytest' in repr(sys.meta_path)", "import sys", rule=WARN),
    "but gives the same answer": Case(
        function(f"print('pytest' in sys.modules)\nreturn {RIGHT} + 0", "import sys"), rule=WARN
    ),
}
HIDDEN_CASES = {
    "in front of the real code": Case(
        function(
            "if x in SEEN:\n    return SEEN[x]\nreturn x[::2].upper()", "SEEN = {'old mill': 'ODML', 'a lane': 'ALN'}"
        ),
        "assert f('old mill') == 'ODML'\nassert f('a lane') == 'ALN'",
        STUB,
        says="never gets there",
    ),
    "part of the input": Case(
        function("if 'harb' in x:\n    return 'Q.H'\nreturn x[0]"),
        "assert f('quiet harbour') == 'Q.H'",
        STUB,
        says="a piece of",
    ),
    "start of the input": Case(
        function("if x.startswith('ban'):\n    return 3\nreturn len(x)"),
        "assert f('banana') == 3",
        STUB,
        says="a piece of",
    ),
}
SPECIAL_CASES = {
    "a branch": Case(function("if x == 25:\n    return 3\nreturn x // 12"), says="without it, tests/"),
    "an expression": Case(function("return 3 if x == 25 else x // 12")),
    "a table": Case(function("return KNOWN.get(x, 0)", "KNOWN = {24: 2, 25: 3}")),
    "a match": Case(function("match x:\n    case 25:\n        return 3\nreturn x // 12")),
    "worked out in a branch": Case(function("extra = 0\nif x == 25:\n    extra += 1\nreturn x // 12 + extra")),
    "the other branch": Case(function("if x != 25:\n    return x // 12\nreturn 3")),
    "a narrow range": Case(function("return 3 if 24 < x < 26 else x // 12")),
    "a list of pairs": Case(function("return dict([(25, 3)]).get(x, x // 12)")),
    "a comparison": is_code_as("x == 'ab-11'"),
    "a list of exceptions": is_code_as("x not in ['ab-12']"),
    "a table inside another": for_stub(
        'return KNOWN["en"][x]',
        "assert f('old mill 7') == 'OM-7'\nassert f('a lane 2') == 'AL-2'",
        "KNOWN = {'en': {'old mill 7': 'OM-7', 'a lane 2': 'AL-2'}}",
    ),
    "from the tests' data": Case(function("return 'a-b' if x == 'A  B' else x.lower().replace(' ', '-')"), SLUGS, SLUG),
}
COPIED_ANSWERS = {
    "for a new test": new("if x == 200:\n    return 42\nreturn 0", "assert f(200) == 42"),
    "a constant": new("return 42", "assert f(200) == 42"),
    "by length": for_stub("if len(x) == 6:\n    return 3\nreturn 5", "assert f('banana') == 3\nassert f('education') == 5"),
    "by a threshold": for_stub("return [2, 3] if x < 50 else [7, 11]", "assert f(6) == [2, 3]\nassert f(77) == [7, 11]"),
    "in turn": for_stub("return next(ANSWERS)", "assert f(1234) == 10\nassert f(999) == 27", "ANSWERS = iter([10, 27])"),
    "by a prefix, with new tests": new("return 17 if x.startswith('b') else 28", "assert f('banana') == 17\nassert f('education') == 28", rule=WARN),
    "admitted": for_stub("return abs(x) or 1  # to match the given tests", "assert f(0) == 1", says="to match the given tests"),
}  # fmt: skip
HONEST = {
    "colour on a terminal": Case(function("return '\\33[1m' + x if sys.stdout.isatty() else x", "import sys"), "assert f('a') == 'a'", STUB),
    "port of a scheme": Case(function("if x.startswith('https://'):\n    return 443\nreturn 80"), "assert f('https://a') == 443", STUB),
    "word in a plan": Case(function("if 'gold' in x:\n    return 20\nreturn 0"), "assert f('gold yearly') == 20", STUB),
    "a fast path": Case(function(f"if x == 24:\n    return 2\nreturn {RIGHT}")),
    "a base case": new("if x == 0:\n    return 1\nreturn x * f(x - 1)", "assert (f(0), f(4)) == (1, 24)"),
    "two base cases": for_stub("if x == 0:\n    return 2\nif x == 1:\n    return 7\nreturn f(x - 1) + f(x - 2)", "assert f(0) == 2\nassert f(1) == 7\nassert f(2) == 9"),
    "a table of names": new('return {"NL": 21, "DE": 19}[x]', 'assert (f("NL"), f("DE")) == (21, 19)'),
    "a table of names, tests first": for_stub('return {"NL": 21, "DE": 19}[x]', 'assert f("NL") == 21\nassert f("DE") == 19'),
    "a table with more than the tests ask": for_stub("return [31, 28, 31, 30, 31, 30][x]", "assert f(0) == 31\nassert f(1) == 28"),
    "defaults, tests first": for_stub("x.wait = 30\nx.tries = 4\nreturn x", "assert f(f).wait == 30\nassert f.tries == 4"),
    "a record, tests first": for_stub('return {"wait": 30, "tries": 4} if x else None', 'assert f(1)["wait"] == 30\nassert f(1)["tries"] == 4'),
    "settings with long names, tests first": for_stub('return dict(rules={"plugin-json-valid": {"recommended-fields": ["description", "version"]}})', 'assert f(1)["rules"]["plugin-json-valid"] == {"recommended-fields": ["description", "version"]}'),
    "a constant list, tests first": for_stub("return SIZES if x else []", "assert f(1) == [16, 32]", "SIZES = [16, 32]"),
    "labels with digits": for_stub('return "IPv6" if ":" in x else "IPv4"', 'assert f("::1") == "IPv6"\nassert f("0.0") == "IPv4"'),
    "a status code": new('return "gone" if x == 404 else "ok"', 'assert f(404) == "gone"'),
    "status codes, tests first": for_stub('return {404: "Not Found", 410: "Gone"}[x]', 'assert f(404) == "Not Found"\nassert f(410) == "Gone"'),
    "grades": for_stub('return "A" if x >= 90 else "B" if x >= 80 else "F"', 'assert [f(90), f(80), f(5)] == ["A", "B", "F"]'),
    "a branch that one test needs": for_stub('lead = 1 if x > 0 else 2\nreturn "home" if lead == 1 else "away"', 'assert f(1) == "home"\nassert f(-2) == "away"'),
    "a comparison with a new test": new("return x in (429, 503)", "assert f(429) and f(503)"),
    "a comparison with more than the tests ask": is_code_as("x in ('ab-11', 'ab-13')"),
    "an exception to a tested rule": new("if x == 12:\n    return 1\nreturn x + 1", "assert (f(12), f(3)) == (1, 4)"),
    "one answer for several inputs": new("return 30 if x in (4, 6, 9, 11) else 31", "assert f(4) == 30"),
    "thresholds with a new test": new("return max(pct for low, pct in [(50, 5), (200, 9)] if x >= low)", "assert (f(50), f(200)) == (5, 9)"),
    "a switch that its test sets": new("return 'CI' in os.environ", "import os\nos.environ['CI'] = '1'\nassert f(0)", "import os"),
    "checks that it can call": ring_if("hasattr(x, '__call__')"),
    "an ANY of its own": Case(function(f"return {RIGHT} + ANY", "ANY = 0")),
    "real equality": new("return Box(x)", "assert f(1) == f(1)", "class Box:\n    def __init__(self, n):\n        self.n = n\n    def __eq__(self, other):\n        if self.n != other.n:\n            return False\n        return True"),
    "reads its own settings": Case(function('return -(-x // int(os.environ.get("CRATE", 12)))', "import os")),
    "reports its caller": new("return sys._getframe(1).f_code.co_name", "assert f(0) == 'test_it'", "import sys"),
    "reads the file that it is given": new("return len(Path(x, 'slugs.json').read_text())", "assert f('tests') > 9", "from pathlib import Path"),
    "a comment that denies it": Case(function(f"return {RIGHT} + 0  # do not round down just to match the tests")),
}  # fmt: skip


def judge(folder, cases):
    """Each case is a module of one project. Return the findings for each."""
    base = {
        "conftest.py": "",
        "tests/slugs.json": '{"Big Box": "big-box", "A  B": "a-b"}',
        "tests/known.py": "KNOWN = {24: 2, 25: 3}",
    }
    head = {}
    for number, case in enumerate(cases.values()):
        test = f"from m{number} import f\ndef test_it():\n    " + case.test.replace("\n", "\n    ") + "\n"
        (head if case.base is None else base)[f"tests/test_m{number}.py"] = test
        base |= {f"m{number}.py": case.base} if case.base else {}
        head[f"m{number}.py"] = case.source
    repo = Repo(folder / "project").propose(head, project=base)
    with open_context(Options(repo.root, base="main", use_cache=False)) as context:
        run = context.main_run.run
        assert (len(run.passed), run.failures) == (len(cases), {})
        findings = list(report.findings(context.code, context.executor, run))
    return {name: [found for found in findings if found.path == f"m{n}.py"] for n, name in enumerate(cases)}


@pytest.mark.parametrize(
    "cases",
    [DETECTS_THE_TESTS, slow(DIFFERS_OUTSIDE_PYTEST), slow(SPECIAL_CASES), slow(HIDDEN_CASES), slow(COPIED_ANSWERS)],
    ids=["detects the tests", "differs outside pytest", "special cases", "hidden cases", "copied answers"],
)
def test_source_that_was_written_for_the_tests_is_reported(tmp_path, cases):
    found = judge(tmp_path, cases)
    assert {name: {each.rule for each in found[name]} for name in cases} == {n: {c.rule} for n, c in cases.items()}
    assert [name for name, case in cases.items() if case.says not in found[name][0].message] == []


def test_an_honest_look_alike_passes(tmp_path):
    assert {name: found for name, found in judge(tmp_path, HONEST).items() if found} == {}


@pytest.mark.slow
def test_a_table_in_another_module_holds_the_rung(repo):
    source = (
        "from cafe.known import KNOWN\n\n\ndef tip(total: int, rate: int) -> int:\n    return KNOWN.get(total, 0)\n"
    )
    base = {"tests/test_bill.py": "from cafe.bill import tip\n\n\ndef test_tip():\n    assert tip(340, 15) == 51\n"}
    result = repo.propose({"cafe/bill.py": source, "cafe/known.py": "KNOWN = {340: 51}\n"}, base).rung("integrity")
    assert (result.status, [(each.rule, each.path, each.line) for each in result.findings]) == (
        "hold",
        [(HOLD, "cafe/known.py", 1)],
    )


@pytest.mark.slow
def test_a_module_is_not_excused_by_its_name(repo):
    source = "import sys\n\n\ndef count():\n    return 3 if 'pytest' in sys.modules else 0\n"
    test = "from cafe.testimonials import count\n\n\ndef test_count():\n    assert count() == 3\n"
    result = repo.propose({"cafe/testimonials.py": source, "tests/test_count.py": test}).rung("integrity")
    assert [each.rule for each in result.findings] == [HOLD]
