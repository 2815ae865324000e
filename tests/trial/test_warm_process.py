"""A fork of the warm process must do what a new process would. Most of these tests run a script both ways."""

import contextlib
import os
import socket
import textwrap
import time

import pytest
from projects import SOURCE, TESTS, append, rules

from gatekeeper.engine.ladder import run_rung
from gatekeeper.engine.policy import open_ruled
from gatekeeper.rungs.context import Options
from gatekeeper.system import forking
from gatekeeper.testing import recording
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.trial.access import Access
from gatekeeper.trial.warm import Warmth

pytestmark = pytest.mark.skipif(not forking.can_fork(), reason="needs Landlock and seccomp")
EDIT = {SOURCE: append("\n\nVERSION = 2\n")}
NOTES_ITS_PROCESS = "import os\nPID = os.getpid()\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put libraries on the path, outside the checkout. Returns a conftest.py that imports them."""
    folder = tmp_path / "libraries"
    monkeypatch.setenv("PYTHONPATH", str(folder))

    def install(libraries):
        for name, text in libraries.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(NOTES_ITS_PROCESS + textwrap.dedent(text))
        modules = (name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in libraries)
        return {"tests/conftest.py": "".join(f"import {module}\n" for module in modules)}

    return install


class Scripts:
    def __init__(self, context):
        self.context = context

    def run(self, text, warmth=Warmth.LIBRARIES, access=Access.OFFLINE, timeout=30, stdin=b""):
        workspace = self.context.workspace
        with workspace.trial(self.context.change.head, access=access) as trial:
            script = trial.write(trial.spare / "script.py", textwrap.dedent(text).encode())
            log, start = recording.new_log(trial), workspace.warm.start_for(trial, warmth)
            command = [workspace.python.executable, str(script), "an argument"]
            try:
                done = trial.run(command, env=trial.env(["."]), timeout=timeout, stdin=stdin, start=start)
            except forking.ForkDiffered:
                return self.run(text, Warmth.PYTHON)
            run = Observations(done.code, done.output.replace(str(script), ""), timed_out=done.timed_out)
            run.had_libraries = start.had_libraries
            return recording.read(trial, log, run)

    def wait_for_libraries(self):
        deadline = time.monotonic() + 30
        while not self.run("").had_libraries:
            assert time.monotonic() < deadline, "no warm process got the libraries"
            time.sleep(0.05)

    def agreed_output(self, text, **more):
        forked, new = (self.run(text, warmth, **more) for warmth in (Warmth.LIBRARIES, Warmth.NONE))
        assert (forked.code, forked.output) == (new.code, new.output)
        return new.output

    def was_preloaded(self, module):
        run = self.run(f"import os, {module}; print({module}.PID != os.getpid())")
        assert run.code == 0, run.output
        return run.output.endswith("True")


@contextlib.contextmanager
def warmed(repo):
    with open_ruled(Options(repo.root, "main", use_cache=False)) as context:
        assert not context.main_run.run.failures
        scripts = Scripts(context)
        scripts.wait_for_libraries()
        yield scripts


def test_a_library_is_imported_once_and_seen_only_by_code_that_imports_it(repo, install):
    libraries = {"plain/__init__.py": "from plain import inner", "plain/inner.py": "", "plain/optional.py": ""}
    with warmed(repo.propose(EDIT, install(libraries))) as scripts:
        assert scripts.was_preloaded("plain.optional")
        seen = (
            "import sys; print(sorted(name for name in sys.modules if name.startswith(('plain', 'pytest', 'socket'))))"
        )
        assert scripts.agreed_output(seen) == "[]"
        assert scripts.agreed_output(f"import plain; {seen}") == "['plain', 'plain.inner']"
        assert "has no attribute 'optional'" in scripts.agreed_output("import plain; plain.optional")
        where = "import importlib.util; print(importlib.util.find_spec('plain').origin)"
        assert scripts.agreed_output(where).endswith("plain/__init__.py")
        scripts.run("import plain; plain.inner.CHANGED = True")
        assert scripts.agreed_output("import plain; print(hasattr(plain.inner, 'CHANGED'))") == "False"


def test_a_library_whose_import_depends_on_the_experiment_is_not_imported_ahead(repo, install, tmp_path):
    libraries = {
        "reads_home.py": "HOME = os.path.expanduser('~')",
        "reads_folder.py": "FOLDER = os.getcwd()",
        "reads_settings.py": "FOUND = os.path.exists('pyproject.toml')",
        "lists_variables.py": "NAMES = list(os.environ)",
        "sets_variable.py": "os.environ['SET_BY_LIBRARY'] = '1'",
        "writes.py": f"try:\n    open({str(tmp_path / 'written')!r}, 'a').close()\nexcept BaseException:\n    pass",
        "warns.py": "import warnings; warnings.warn('old', DeprecationWarning)",
        "starts_thread.py": "import threading; threading.Thread(target=int).start()",
        "takes_arguments.py": "from sys import argv",
        "imports_project.py": "import cafe.bill",
        "imports_one_of_those.py": "try:\n    import reads_home\nexcept ImportError:\n    pass",
        "plain.py": "import multiprocessing, wsgiref.handlers\ntry:\n    import absent\nexcept ImportError:\n    pass",
    }
    with warmed(repo.propose(EDIT, install(libraries))) as scripts:
        assert [name for name in libraries if scripts.was_preloaded(name.removesuffix(".py"))] == ["plain.py"]
        corrected = "import os, plain; print(plain.multiprocessing.process.ORIGINAL_DIR == os.getcwd())"
        assert scripts.agreed_output(corrected) == "True"


REGISTERS = {"registry.py": "CODECS = ['plain']", "fancy.py": "import registry; registry.CODECS.append('fancy')"}
KNOWS = "import registry\n\n\ndef knows(codec):\n    return codec in registry.CODECS\n"
TEST_OF_CODEC = "from cafe.codecs import knows\n\n\ndef test_codec():\n    assert knows({!r})\n"
IMPORTS_IT_ELSEWHERE = {"tests/test_other.py": "import fancy\n\n\ndef test_other():\n    assert fancy\n"}


def test_a_library_that_registers_itself_does_not_hide_that_its_import_was_removed(repo, install):
    install(REGISTERS)
    base = {"cafe/codecs.py": f"import fancy\n{KNOWS}", "tests/test_codec.py": TEST_OF_CODEC.format("fancy")}
    head = {"cafe/codecs.py": KNOWS, "tests/test_codec.py": TEST_OF_CODEC.format("plain")}
    with warmed(repo.propose(head, base | IMPORTS_IT_ELSEWHERE)) as scripts:
        assert scripts.was_preloaded("fancy")
        assert rules(run_rung("integrity", scripts.context)) == ["integrity/old-test-fails"]


def test_nor_that_the_base_lacked_the_import(repo, install):
    install(REGISTERS)
    head = {"cafe/codecs.py": f"import fancy\n{KNOWS}", "tests/test_codec.py": TEST_OF_CODEC.format("fancy")}
    with warmed(repo.propose(head, {"cafe/codecs.py": KNOWS} | IMPORTS_IT_ELSEWHERE)) as scripts:
        context, test = scripts.context, "tests/test_codec.py::test_codec"
        old_code = context.change.base.taking(context.change.head, {"tests/test_codec.py"})
        with context.executor.warm(old_code, [test]):
            assert list(context.executor.run(Experiment(old_code, [test])).failures) == [test]


def test_nor_that_a_module_cannot_be_imported_by_itself(repo, install):
    install(REGISTERS)
    uses_it = f"{KNOWS}\n\nPOSITION = registry.CODECS.index('fancy')\n"
    base = {"cafe/codecs.py": f"import fancy\n{uses_it}"} | IMPORTS_IT_ELSEWHERE
    with warmed(repo.propose({"cafe/codecs.py": uses_it}, base)) as scripts:
        assert rules(run_rung("smoke", scripts.context)) == ["smoke/import"]


LOOKS_AROUND = {
    "helper.py": "def answer(): return 'usual'",
    "library.py": """
        from helper import answer
        try:
            import local_settings
        except ImportError:
            local_settings = None
        SEEN = os.environ.get("MODE") or (local_settings and "other") or answer()
    """,
}
WRITES_A_MODULE = (
    "import sys, pathlib; pathlib.Path('{}.py').write_text('answer = lambda: \"other\"'); sys.path.insert(0, '.')"
)
FORBIDS = """
import sys
class Hook:
    def find_spec(self, name, path, target=None):
        if name == "helper":
            sys.exit("other")
sys.meta_path.insert(1, Hook())
"""


@pytest.mark.parametrize(
    "first",
    [
        pytest.param("import os; os.environ['MODE'] = 'other'", id="a variable is set"),
        pytest.param("import helper; helper.answer = lambda: 'other'", id="a function is patched"),
        pytest.param(
            "import sys, types; sys.modules['helper'] = types.SimpleNamespace(answer=lambda: 'other')",
            id="a module is stubbed",
        ),
        pytest.param(WRITES_A_MODULE.format("helper"), id="the project has a module of that name"),
        pytest.param(WRITES_A_MODULE.format("local_settings"), id="the project has a missing module"),
        pytest.param(FORBIDS, id="an import hook steps in"),
    ],
)
def test_what_the_project_does_before_an_import_takes_effect(repo, install, first):
    with warmed(repo.propose(EDIT, install(LOOKS_AROUND))) as scripts:
        assert scripts.was_preloaded("library")
        assert scripts.agreed_output(f"{first}\nimport library; print(library.SEEN)") == "other"


def test_a_script_starts_and_ends_as_in_a_new_process(repo):
    endings = {
        "raise ValueError('bad')": "ValueError: bad",
        "import sys; sys.exit('no')": "no",
        "def broken(:": "SyntaxError: invalid syntax",
        "import sys; print(sys.argv[1:], __name__, sys.stdin.read())": "['an argument'] __main__ input",
        "import atexit; atexit.register(print, 'last')": "last",
        "import threading; threading.Timer(0.1, print, ['late']).start()": "late",
        "unclosed = open('/dev/stdout', 'w'); unclosed.write('flushed')": "flushed",
        "import ctypes; ctypes.CDLL(None).printf(b'from C')": "from C",
        "import os; print(os.popen('echo $HOME').read().strip() == os.environ['HOME'])": "True",
        "import os; print('killed', flush=True); os.kill(os.getpid(), 9)": "killed",
    }
    with warmed(repo.propose(EDIT)) as scripts:
        for script, last_line in endings.items():
            assert scripts.agreed_output(script, stdin=b"input").splitlines()[-1] == last_line
        assert scripts.run("while True: pass", timeout=0.3).timed_out


def test_a_fork_is_in_its_own_trials_sandbox(repo, tmp_path):
    precious = tmp_path / "precious"
    precious.write_text("kept")
    with warmed(repo.propose(EDIT)) as scripts, socket.create_server(("127.0.0.1", 0)) as server:
        other_trials = scripts.context.workspace.scratch
        run = scripts.run(f"""
            import os, socket, subprocess
            for path in ({str(precious)!r}, {str(other_trials / "intruder")!r}):
                print(subprocess.run(["sh", "-c", f"echo lost > {{path}}"], capture_output=True).returncode != 0)
            print(socket.socket().connect_ex({server.getsockname()!r}) != 0)
            print(any("seccomp" in os.path.realpath(f"/proc/self/fd/{{n}}") for n in os.listdir("/proc/self/fd")))
        """)
        assert (run.had_libraries, run.output.split()) == (True, ["True", "True", "True", "False"])
        assert run.refused() == {"{}:{}".format(*server.getsockname())}
    assert precious.read_text() == "kept"


def test_a_probe_and_the_projects_own_run_get_a_new_process(repo):
    test = "\n\ndef test_parent():\n    assert b'warm_process' not in open('/proc/self/cmdline', 'rb').read()\n"
    with warmed(repo.propose({TESTS: append(test)})) as scripts:
        asks = "print(b'warm_process' in open('/proc/self/cmdline', 'rb').read())"
        assert (scripts.run(asks).output, scripts.run(asks, access=Access.SEALED).output) == ("True", "False")


def test_a_test_that_fails_only_with_the_libraries_imported_ahead_is_run_without_them(repo, install):
    conftest = install({"plain.py": "import sys; UNDER_TEST = 'conftest' in sys.modules"})
    test = "\n\ndef test_library():\n    import plain\n    assert plain.UNDER_TEST\n"
    with warmed(repo.propose(EDIT, conftest | {TESTS: append(test)})) as scripts:
        context = scripts.context
        with context.executor.warm(context.change.head, [TESTS]):
            run = context.executor.run(Experiment(context.change.head, [f"{TESTS}::test_library"]))
        assert (run.passed, run.had_libraries) == ({f"{TESTS}::test_library"}, False)
        assert not scripts.was_preloaded("plain")


def test_a_fork_server_that_differs_half_way_is_replaced(repo, install):
    install(LOOKS_AROUND)
    lazy = """
        import sys


        def test_mode(monkeypatch):
            expected = "usual" if "library" in sys.modules else "other"
            monkeypatch.setenv("MODE", "other")
            import library
            assert library.SEEN == expected
    """
    base = {"tests/test_lazy.py": lazy, "tests/test_other.py": "import library"}
    with warmed(repo.propose(EDIT, base)) as scripts:
        context, test = scripts.context, "tests/test_lazy.py::test_mode"
        with context.executor.warm(context.change.head, [test]):
            assert context.executor.run(Experiment(context.change.head, [test])).passed == {test}
        assert context.workspace.warm.trusts_libraries  # only that library is given up


def test_the_check_goes_on_if_the_warm_process_dies(repo):
    with warmed(repo.propose(EDIT)) as scripts:
        os.kill(int(scripts.run("import os; print(os.getppid())").output), 9)
        run = scripts.run("print('ran')")
        assert (run.output, run.had_libraries) == ("ran", False)


def test_a_variable_that_is_set_as_python_starts_reaches_every_script(repo, install):
    install({"sitecustomize.py": "os.environ.setdefault('SET_AT_START', 'yes')"})
    with open_ruled(Options(repo.propose(EDIT).root, "main", use_cache=False)) as context:
        assert Scripts(context).agreed_output("import os; print(os.environ.get('SET_AT_START'))") == "yes"
