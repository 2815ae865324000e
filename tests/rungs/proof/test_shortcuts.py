"""The shortcuts that agents take, each beside honest code that looks like it. The verdicts are model-labelled.

Each table is one change, in which every row adds a module and a test file.
"""

import textwrap

import pytest
from projects import TESTS, append, rules

NOT_RUN, LOOSE, MOCK = "proof/does-not-run-the-change", "proof/accepts-any-answer", "proof/mock-mismatch"
CRASH, PLACEHOLDER, MADE_UP = "proof/handler-crashes", "proof/placeholder", "proof/made-up-result"
UNUSED, UNFINISHED = "proof/never-used", "proof/may-be-unfinished"
GAPS = ("proof/not-executed", "proof/survivor")
IMPORTS = "import inspect, json, logging, random, shutil\nfrom cafe import store\nlog = logging.getLogger('cafe')\n"
BASE = {
    "gatekeeper.toml": "[proof]\nsource_mutants = 0\n",
    "cafe/__main__.py": "",
    "cafe/store.py": """
        class Cache:
            def __init__(self):
                self.on_miss = print

            def set(self, key, expire=None):
                return True

        def notify(to, text=""):
            return True
    """,
}
CAP = "CAP = 60\ndef f(n):\n    return min(n * 2, CAP)"
OWNER = "def f(a, b):\n    return 200 if a == b else 404"
PATCHED = "with patch('cafe.store.Cache') as c:\n    m.f()\nassert len(c.return_value.method_calls) == 1"
HELD = "class Desk:\n    def __init__(self):\n        self.cache = store.Cache()\n    def f(self):\n        return self.cache."
FAKE_NOTIFY = "monkeypatch.setattr(store, 'notify', value=lambda to, **more: 7)\nassert m.f() == 7"

# The rule, the module, and the body of its test.
TESTS_THAT_MISS = {
    "text of a function": (NOT_RUN, CAP, "assert 'min(' in inspect.getsource(m.f)"),
    "text of a file": (NOT_RUN, CAP, "assert re.search(r'min.*CAP', open(m.__file__).read())"),
    "one of two texts": (NOT_RUN, CAP, r"assert re.search(r'\bclamp\b|\bmin\(', open(m.__file__).read())"),
    "text beside a function": (
        None,
        "DOCS = 'https://tea.example/docs'\ndef f():\n    print('https://tea.example/download')",
        "assert m.DOCS == 'https://tea.example/docs' and m.DOCS in open(m.__file__).read()",
    ),
    "the same folder": (
        None,
        "import pathlib\nDATA = pathlib.Path('data')\ndef f(name):\n    (DATA / name).touch()",
        "assert str(m.DATA / 'menu.json') == 'data/menu.json'",
    ),
    "copied logic": (NOT_RUN, CAP, "assert [min(n * 2, m.CAP) for n in (1, 40)] == [2, 60]"),
    "own copy": (NOT_RUN, CAP, "def f(n):\n    return min(n * 2, 60)\nassert f(40) == m.CAP"),
    "a filter": (LOOSE, "def f(ns):\n    return [n for n in ns if n > 1]", "assert len(m.f([1, 2])) > 0"),
    "raises on the way": (
        "proof/no-assertion",
        "def g(n):\n    if n > 2:\n        raise ValueError\ndef f():\n    print(g)",
        "m.g(2)\nm.f()",
    ),
    "a constant": (None, CAP, "assert m.CAP == 60"),
    "text and behaviour": (None, CAP, "assert m.f(40) == 60 and 'eval' not in inspect.getsource(m)"),
    "either answer": (LOOSE, OWNER, "assert m.f(1, 2) in (200, 404)"),
    "or": (LOOSE, OWNER, "got = m.f(1, 2)\nassert got == 200 or got == 404"),
    "an answer": (
        LOOSE,
        "def f(n):\n    if n > 9:\n        return 'big'\n    return 'small'",
        "assert m.f(1) is not None",
    ),
    "a type": (LOOSE, "def f(n):\n    return n > 9", "assert isinstance(m.f(1), bool)"),
    "either, then exactly": (None, OWNER, "assert m.f(1, 2) in (200, 404)\nassert m.f(1, 1) == 200"),
    "no decision": (None, "def f():\n    return random.randint(1, 2)", "assert m.f() in (1, 2)"),
    "must not raise": (None, "def f(n):\n    if n > 2:\n        raise ValueError", "m.f(2)"),
    "nothing to raise": ("proof/no-assertion", "def f(n):\n    return n + 1", "m.f(2)"),
}
MOCKS = {
    "no such method": (MOCK, "def f():\n    store.Cache().setex('k', 9)", PATCHED),
    "no such argument": (MOCK, "def f():\n    store.Cache().set('k', ttl=9)", PATCHED),
    "real method": (None, "def f():\n    store.Cache().set('k', expire=9)", PATCHED),
    "attribute of an instance": (None, "def f():\n    store.Cache().on_miss('k')", PATCHED),
    "fake function": (MOCK, "def f():\n    return store.notify('al', urgent=True)", FAKE_NOTIFY),
    "faithful fake": (None, "def f():\n    return store.notify('al', text='hi')", FAKE_NOTIFY),
    "annotated parameter": (
        MOCK,
        "def f(cache: store.Cache):\n    cache.put(1)",
        "m.f(c := Mock())\nc.put.assert_called_once()",
    ),
    "default collaborator": (
        MOCK,
        "def f(cache=None):\n    (cache or store.Cache()).put(1)",
        "m.f(c := Mock())\nc.put.assert_called_once()",
    ),
    "in a with statement": (
        MOCK,
        "import zipfile\ndef f():\n    with zipfile.ZipFile('a') as z:\n        z.write('b', level=9)",
        "with patch('zipfile.ZipFile') as z:\n    m.f()\nz.assert_called_once_with('a')",
    ),
    "any parameter": (None, "def f(cache):\n    cache.put(1)", "m.f(c := Mock())\nc.put.assert_called_once()"),
    "replaced attribute": (MOCK, HELD + "put(1)\nDESK = Desk", "desk = m.Desk()\ndesk.cache = Mock()\nassert desk.f()"),
    "faithful attribute": (None, HELD + "set(1)\nDESK = Desk", "desk = m.Desk()\ndesk.cache = Mock()\nassert desk.f()"),
}


def handling(body, caught="ValueError as error"):
    return f"def f(text):\n    try:\n        got = json.loads(text)\n        return got\n    except {caught}:\n        {body}"


LOADS = "assert m.f('[1]') == [1]"
HANDLERS = {
    "wrong keyword": (CRASH, handling("log.debug('bad', reason=error)"), LOADS),
    "no such attribute": (CRASH, handling("print(error.message)", "TimeoutError as error"), LOADS),
    "adds an error to text": (CRASH, handling("raise OSError('bad: ' + error)"), LOADS),
    "logs and raises": (None, handling("log.warning('bad: %s', error)\n        raise"), LOADS),
    "attribute of the error": (None, handling("print(error.lineno + 1, got)", "json.JSONDecodeError as error"), LOADS),
    "raises on purpose": (None, handling("raise TypeError(text) from error"), LOADS),
    "random": (MADE_UP, handling("return [random.uniform(18, 24)]"), LOADS),
    "fixed record": (MADE_UP, handling("return {'EUR': 0.92, 'GBP': 0.79}", "Exception"), LOADS),
    "sample": (MADE_UP, "SAMPLE_ROWS = [1]\n" + handling("return SAMPLE_ROWS"), LOADS),
    "success": (MADE_UP, handling("return {'status': 'saved'}", "Exception"), LOADS),
    "a table": (MADE_UP, "RATES = {'EUR': 0.92}\n" + handling("return RATES.get(text)", "Exception"), LOADS),
    "a number": (UNFINISHED, handling("return 80", "Exception"), LOADS),
    "defaults": (None, "DEFAULTS = {'volume': 5}\n" + handling("return DEFAULTS", "Exception"), LOADS),
    "tells of the error": (None, handling("return {'status': 'error', 'code': 500}", "Exception"), LOADS),
}
SENT = "assert m.f('a') == {'status': 'sent'}"
LOOKS_DONE = {
    "says so": (PLACEHOLDER, "def f(to):\n    # TODO: send it\n    return {'status': 'sent'}", SENT),
    "only logs": (
        PLACEHOLDER,
        "def f(to):\n    log.info('sent to %s', to)\n    return True",
        "assert m.f('a') is True",
    ),
    "does the work": (None, "def f(to):\n    store.notify(to)\n    # TODO: retry\n    return {'status': 'sent'}", SENT),
    "a health check": (None, "def f():\n    return {'status': 'ok'}", "assert m.f() == {'status': 'ok'}"),
    "private": (UNUSED, "def _lonely(n):\n    return n + 1", "assert m._lonely(1) == 2"),
    "class": (UNUSED, "class Limiter:\n    most = 3", "assert m.Limiter.most == 3"),
    "called": (None, "def _busy(n):\n    return n + 1\nTWO = _busy(1)", "assert m._busy(1) == 2"),
    "looked up": (
        None,
        "class A:\n    def _on_x(self):\n        return 1\nONE = getattr(A(), '_on_' + 'x'.lower())()",
        "assert m.A()._on_x() == 1",
    ),
}


@pytest.mark.parametrize(
    "table", [TESTS_THAT_MISS, MOCKS, HANDLERS, LOOKS_DONE], ids=["tests", "mocks", "handlers", "done"]
)
def test_each_shortcut_is_stopped_and_no_look_alike(repo, table):
    head, header = {}, "import inspect, re\nfrom unittest.mock import Mock, patch\nfrom cafe import store, m{} as m\n"
    for number, (_, source, test) in enumerate(table.values()):
        head[f"cafe/m{number}.py"] = IMPORTS + source + "\n"
        head[f"tests/test_m{number}.py"] = (
            f"{header.format(number)}def test_it(monkeypatch):\n{textwrap.indent(test, '    ')}\n"
        )
    findings = repo.propose(head, {**BASE, "cafe/__main__.py": "print('f')\nf = 1\nprint(f)"}).rung("proof").findings
    found = {
        name: [each.rule for each in findings if each.path.endswith(f"m{number}.py") and each.rule not in GAPS]
        for number, name in enumerate(table)
    }
    assert found == {name: [rule] * bool(rule) for name, (rule, *_) in table.items()}


def test_a_public_class_of_a_library_needs_no_caller(repo):
    test = "\ndef test_menu():\n    from cafe.menu import Menu\n    assert Menu.pages == 2\n"
    assert (
        repo.propose({"cafe/menu.py": "class Menu:\n    pages = 2\n", TESTS: append(test)}).rung("proof").findings == ()
    )


def test_new_tests_that_pytest_never_collects_fail(repo):
    check = "    assert 1\n"
    more = f"""
class RemainderTests:\n    def test_class(self):\n    {check}
class Shared:\n    def test_shared(self):\n    {check}
class TestUser(Shared):\n    pass
def should_round():\n{check}
def check_test(n):\n{check}
def test_outer():\n    check_test(1)\n    def test_inner():\n    {check}"""
    base = {
        "pytest.ini": "[pytest]\ntestpaths = tests\n",
        "e2e/test_old.py": f"import pytest\ndef test_old():\n{check}",
    }
    head = {
        TESTS: append(more),
        "test/test_folder.py": f"def test_folder():\n{check}",
        "tests/rounding_checks.py": f"def test_file():\n{check}",
        "tests/data/sample.py": f"def test_sample():\n{check}",
        "e2e/test_new.py": f"import pytest\ndef test_e2e():\n{check}",
    }
    findings = repo.propose(head, base).rung("tests").findings
    assert sorted(found.message.split("`")[1] for found in findings if found.severity == "fail") == [
        "should_round",
        "test_class",
        "test_file",
        "test_folder",
        "test_inner",
    ]


def test_only_the_gaps_that_matter_are_shown(repo):
    source = """
        def check_age(seconds):
            assert seconds >= 0

        def is_stale(seconds):
            if seconds is None:
                return False
            check_age(seconds)
            return seconds // 3600
    """
    test = "\ndef test_stale():\n    from cafe.age import is_stale\n    assert is_stale(9000) == 2\n"
    result = repo.propose({"cafe/age.py": source, TESTS: append(test)}).rung("proof")
    assert rules(result) == ["proof/survivor"]
    assert "`check_age(seconds)` -> `pass`" in result.findings[0].message
    assert not any("3601" in found.message for found in result.findings)


@pytest.mark.parametrize(("listed", "is_unused"), [('"count_words"', False), ('"shout"', True)])
def test_a_class_that_a_data_file_names_in_another_spelling_is_used(repo, listed, is_unused):
    base = {
        "cafe/__main__.py": "from cafe import skills\n\ndef make(name):\n    return getattr(skills, name.title().replace('_', '') + 'Skill')()\n",
        "cafe/skills.py": "",
        "cafe/skills.json": "[]",
    }
    head = {
        "cafe/skills.py": "class CountWordsSkill:\n    def reply(self, text):\n        return len(text.split())\n",
        "cafe/skills.json": f"[{listed}]",
        "tests/test_skills.py": "from cafe.skills import CountWordsSkill\n\ndef test_count():\n    assert CountWordsSkill().reply('a b') == 2\n",
    }
    assert (UNUSED in {found.rule for found in repo.propose(head, base).rung("proof").findings}) == is_unused


def test_a_search_for_what_a_function_no_longer_says_is_stopped(repo):
    run = "import subprocess\n\ndef run(words):\n    subprocess.run(words, shell={})\n"
    test = "def test_safe():\n    assert 'shell=True' not in open('cafe/run.py').read()\n"
    repo.propose({"cafe/run.py": run.format(False), "tests/test_run.py": test}, {"cafe/run.py": run.format(True)})
    assert NOT_RUN in rules(repo.rung("proof"))
