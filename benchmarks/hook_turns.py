"""Whether the hook gives a cold run's verdict, on consecutive real commits applied as uncommitted edits.

The base stays at the parent of the first commit. With --hunks, each hunk of a Python file is a turn of its own, which
gives many more edits inside functions, and many that break a test.
"""

from __future__ import annotations

import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator

from checkout import OUR_TOOLS, Checkout, cloned, parser

from gatekeeper.report import DETERMINISTIC

ONLY_TESTS = "".join(f"{name}.enabled = false\n" for name in DETERMINISTIC if name not in ("compile", "tests"))


def git(project: Checkout, *args: str, stdin: bytes = b"") -> bytes:
    return subprocess.run(["git", *args], cwd=project.root, input=stdin, capture_output=True, check=False).stdout


def turns(project: Checkout, commits: list[str], by_hunk: bool) -> Iterator[str]:
    """Make each edit in the working tree, and yield a name for it."""
    for commit in commits:
        patch = git(project, "diff", "--no-renames", f"{commit}~", commit, "--", "*.py") if by_hunk else b""
        for file in re.split(rb"(?m)^(?=diff --git)", patch)[1:]:
            header, *hunks = re.split(rb"(?m)^(?=@@ )", file)
            for number, hunk in enumerate(hunks[:3], 1):
                git(project, "apply", stdin=header + hunk)
                yield f"{commit[:8]} {header.split()[-1].decode()} {number}"
        git(project, "restore", "--source", commit, "--worktree", "--", ".")
        wanted = set(git(project, "ls-tree", "-r", "--name-only", commit).splitlines())
        for path in set(git(project, "ls-files", "-o", "--exclude-standard").splitlines()) - wanted:
            (project.root / path.decode()).unlink()
        yield commit[:8]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--commits", type=int, default=30)
    options.add_argument("--until", default="HEAD", help="the last commit")
    options.add_argument("--hunks", action="store_true")
    args, counts = options.parse_args(), Counter[str]()
    with cloned(args) as project:
        listing = git(project, "rev-list", "--first-parent", "--reverse", f"-{args.commits}", args.until)
        commits = listing.decode().split()
        project.start_cold(f"{commits[0]}~")
        (settings := project.scratch / "settings.toml").write_text(ONLY_TESTS)
        common = ("--base", "HEAD", "--python", project.python, "--config", settings)

        def check(*flags: str) -> dict:
            return json.loads(project.run(OUR_TOOLS / "gatekeeper", "check", *common, "--format=json", *flags).output)

        check()
        for name in turns(project, commits, args.hunks):
            warm, cold = (
                check("--affected", "--fail-fast"),
                check("--no-cache"),
            )  # the first is what `hook --affected` runs
            summary = next(rung["summary"] for rung in warm["rungs"] if rung["name"] == "tests")
            counts.update(["turns", cold["verdict"]])
            counts["left tests out"] += "left out" in summary
            counts["DIFFERENT"] += warm["verdict"] != cold["verdict"]
            print(f"    {name}: warm {warm['verdict']}, cold {cold['verdict']}; {summary}", flush=True)
    print(f"{args.checkout}: {dict(counts)}")


if __name__ == "__main__":
    main()
