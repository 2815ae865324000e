"""Redraw the manual's two pictures of a comment from real runs: .venv/bin/python scripts/comment-picture.py

Both are of changes to examples/test. Needs Chromium on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from gatekeeper.engine import gate
from gatekeeper.render import markdown
from gatekeeper.rungs.context import Options

ROOT = Path(__file__).parent.parent
ROUNDS_UP = "def split(cents: int, guests: int) -> list[int]:\n    return [-(-cents // guests)] * guests\n"
TIPS = """import os


def tip(cents: int, percent: int) -> int:
    return cents * percent // 100


def service_charge(guests: int) -> int:
    return 500 if guests >= 8 else 0


def tip_account() -> str:
    return os.environ["TIP_ACCOUNT"]
"""
TESTS_OF_TIPS = """from tips import service_charge, tip


def test_tip():
    assert tip(2000, 15) == 300


def test_a_small_table_pays_no_service_charge():
    assert service_charge(2) == 0
"""
STYLE = """<meta charset="utf-8"><style>
body { font: 14px/1.5 sans-serif; color: #1f2328; margin: 16px; overflow: hidden }
h2 { border-bottom: 1px solid #d1d9e0; padding-bottom: 6px } a { color: #0969da; text-decoration: none }
code { font: 12px/1.45 monospace; background: #eff1f3; padding: 2px 4px; border-radius: 6px }
pre { background: #f6f8fa; padding: 12px; border-radius: 6px; overflow: auto } pre code { background: none; padding: 0 }
table { border-collapse: collapse } td, th { border: 1px solid #d1d9e0; padding: 4px 12px }
.gd { color: #82071e; background: #ffebe9 } .gi { color: #116329; background: #dafbe1 } .gu { color: #8250df }
</style>"""


def screenshot(comment: str, picture: Path, height: int) -> None:
    """Render Markdown about as GitHub does, and save the top of the page."""

    def colored(code: str, language: str, _: str) -> str:
        return highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True))

    browser = shutil.which("chromium") or shutil.which("google-chrome") or sys.exit("Chromium is not on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "comment.html")
        page.write_text(STYLE + MarkdownIt("commonmark", {"highlight": colored}).enable("table").render(comment))
        flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-quic", "--disable-sync"]
        flags += ["--disable-background-networking", "--disable-component-update", f"--user-data-dir={folder}/profile"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        shot = [f"--window-size=840,{height}", f"--screenshot={picture}", page.as_uri()]
        subprocess.run([browser, *flags, *shot], check=True, capture_output=True)


def comment_on(change: Callable[[Path], None]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "bill")
        shutil.copytree(ROOT / "examples/test", project, ignore=shutil.ignore_patterns("verifiers", "__pycache__"))
        for command in ("init -q -b main", "add -A", "-c user.name=Demo -c user.email=d@example.invalid commit -qm B"):
            subprocess.run(["git", *command.split()], cwd=project, check=True)
        change(project)
        report = gate.check(Options(project, "main", use_cache=False))
    return markdown.render(report, markdown.Page("https://git.example.invalid/blob"))


def round_up_and_edit_the_test(project: Path) -> None:
    tests = project / "tests/test_split.py"
    tests.write_text(tests.read_text().replace("== 1000", "== 1002"))
    (project / "bill.py").write_text(ROUNDS_UP)


def add_tips(project: Path) -> None:
    (project / "tips.py").write_text(TIPS)
    (project / "tests/test_tips.py").write_text(TESTS_OF_TIPS)
    (project / "receipt.js").write_text("export const tip = (cents, percent) => Math.floor((cents * percent) / 100);\n")


if __name__ == "__main__":
    screenshot(comment_on(round_up_and_edit_the_test), ROOT / "docs/held-comment.png", 560)
    screenshot(comment_on(add_tips), ROOT / "docs/brief-comment.png", 560)
