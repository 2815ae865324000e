"""Real git repositories for the tests: this base, this change, this verdict."""

import subprocess
import sys
import textwrap

import forked

from gatekeeper.engine import gate
from gatekeeper.engine.ladder import run_rung
from gatekeeper.engine.policy import open_ruled
from gatekeeper.rungs.context import Options

SOURCE, TESTS = "cafe/bill.py", "tests/test_bill.py"
CAFE = {
    ".gitignore": "__pycache__/\n",
    "pyproject.toml": """
        [project]
        name = "cafe"
        version = "1"

        [tool.ruff.lint]
        select = ["E", "F"]

        [tool.mypy]
        strict = true
    """,
    "cafe/__init__.py": "",
    SOURCE: """
        def tip(total: int, rate: int) -> int:
            if rate < 0:
                raise ValueError("negative rate")
            return total * rate // 100


        def share(total: int, guests: int) -> int:
            return (total + guests - 1) // guests
    """,
    TESTS: """
        import pytest

        from cafe.bill import share, tip


        def test_tip():
            assert tip(340, 15) == 51


        def test_negative_rate():
            with pytest.raises(ValueError, match="negative"):
                tip(10, -5)


        @pytest.mark.parametrize(("total", "guests", "each"), [(90, 3, 30), (91, 3, 31)])
        def test_share(total, guests, each):
            assert share(total, guests) == each
    """,
}


def swap(old, new):
    """An edit that replaces text which must be there."""

    def edit(text):
        assert old in text, f"{old!r} is not in the file"
        return text.replace(old, new, 1)

    return edit


def append(more):
    return lambda text: text + textwrap.dedent(more)


BUG = {SOURCE: swap("total * rate // 100", "total + rate")}


class Repo:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *args):
        return subprocess.run(["git", *args], cwd=self.root, check=True, capture_output=True, text=True).stdout.strip()

    def write(self, files):
        """Each value is text (dedented), bytes, None to delete, or a function from the old text to the new."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
                continue
            if callable(content):
                content = content(path.read_text()).encode()
            elif isinstance(content, str):
                content = textwrap.dedent(content).lstrip("\n").encode()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            if content.startswith(b"#!"):
                path.chmod(0o755)
        return self

    def commit(self, files=None, message="Change"):
        self.write(files or {}).git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def propose(self, head, base=None, project=CAFE):
        """Commit `project` and `base` on main, and `head` on agent/work."""
        self.write(project).commit(base, "Base")
        self.git("checkout", "-qb", "agent/work")
        self.commit(head)
        return self

    def check(self, **options):
        return gate.check(Options(**{"directory": self.root, "base": "main", "use_cache": False, **options}))

    def rung(self, name, **options):
        """One rung's result, without the cost of the others."""
        with open_ruled(Options(**{"directory": self.root, "base": "main", "use_cache": False, **options})) as context:
            return run_rung(name, context)

    def cli(self, *args, **more):
        if more.keys() <= {"cwd", "env", "input"}:
            return forked.gatekeeper(args, **{"cwd": self.root, **more})
        return self.cli_in_new_process(*args, **more)

    def cli_in_new_process(self, *args, **more):
        command = [sys.executable, "-P", "-m", "gatekeeper", *map(str, args)]
        return subprocess.run(command, **{"cwd": self.root, "capture_output": True, "text": True, **more})


def rules(result):
    """The rules that fired in a report or a rung."""
    return sorted({finding.rule for finding in result.findings})
