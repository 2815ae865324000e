"""The one place that talks to git."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from gatekeeper.core.text import one_line
from gatekeeper.errors import GateError, UsageError
from gatekeeper.system import process

# Git sets these for its hooks; inherited, they would point every copy back at the user's repository.
LOCATING_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
)
_SETTINGS = ("core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false", "core.hooksPath=/dev/null")
DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk", "develop")


@dataclass(frozen=True)
class Git:
    root: Path
    folder: Path  # .git, or a linked worktree's own part of it
    common: Path  # where the objects are
    env: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def find(cls, start: Path, **env: str) -> Git:
        if not start.is_dir():
            raise UsageError(f"{start} is not a folder; name the project's folder")
        done = cls(start, start, start, env).attempt("rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir")
        if done.code:
            cause = "" if "not a git repository" in done.output else f" ({one_line(done.output)})"
            raise UsageError(f"{start} is not in a git repository{cause}; run gatekeeper inside the project's checkout")
        root, folder, common = ((start / line).resolve() for line in os.fsdecode(done.stdout).split("\n")[:3])
        return cls(root, folder, common, env)

    def with_env(self, **env: str) -> Git:
        return replace(self, env={**self.env, **env})

    def attempt(self, *args: str, stdin: bytes = b"", timeout: float = 600) -> process.Completed:
        env = {name: value for name, value in os.environ.items() if name not in LOCATING_VARIABLES}
        env |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
        env.pop("GIT_DIFF_OPTS", None)
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        command = ["git", *settings, *args]
        return process.run(command, self.root, {**env, **self.env}, stdin=stdin, timeout=timeout, cap=float("inf"))

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        done = self.attempt(*args, stdin=stdin)
        if done.code:
            raise GateError(f"git {args[0]} failed: {one_line(done.stderr.decode(errors='replace'))}")
        return done.stdout

    def text(self, *args: str) -> str:
        return os.fsdecode(self.run(*args)).strip()

    def names(self, *args: str) -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.run(*args)).split("\0")[:-1]

    def commit(self, ref: str) -> str | None:
        done = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        return None if done.code else done.stdout.decode().strip()

    def full_name(self, ref: str) -> str:
        """The branch or tag that `ref` stands for, as `refs/remotes/origin/main` for `origin/HEAD`; "" if none."""
        done = self.attempt("rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", ref)
        name = os.fsdecode(done.stdout).strip()
        return name if name.startswith("refs/") else ""

    def common_ancestor(self, one: str, other: str) -> str | None:
        done = self.attempt("merge-base", "--end-of-options", one, other)
        return None if done.code else done.stdout.decode().strip()

    @property
    def empty_tree(self) -> str:
        """Stands for the base where there is no commit."""
        return self.text("hash-object", "-t", "tree", "--stdin")

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        wanted = list(dict.fromkeys(ids))
        data = self.run("cat-file", "--batch", stdin="\n".join(wanted).encode()) if wanted else b""
        found, at = {}, 0
        for oid in wanted:
            end = data.index(b"\n", at)
            size = data[at:end].split()[-1]
            if not size.isdigit():
                raise GateError(f"git object {oid} is missing; fetch the whole commit")
            at = end + int(size) + 2
            found[oid] = data[end + 1 : at - 1]
        return found

    def merge_base(self, ref: str | None, head: str) -> tuple[str, str]:
        """Return the name of the base (`ref`, or the default branch) and the commit where `head` left it.

        In the middle of a merge, the commits that are being merged in count as part of `head`.
        """
        for name in DEFAULT_BRANCHES if ref is None else (ref,):
            done = self.attempt("merge-base", "--end-of-options", name, head, *self.merging)
            if done.code == 0:
                return name, done.stdout.decode().strip()
            if done.code == 1:
                raise GateError(f"HEAD and {name} share no commit; in a shallow clone, run git fetch --unshallow")
        if ref is None:
            raise UsageError("cannot tell which branch is the default; pass --base REF")
        raise UsageError(f"unknown ref '{ref}'; pass --base a branch, tag or commit that this clone has")

    @property
    def default_branch(self) -> str:
        """Its name on the server, as far as this clone shows; else the current branch's."""
        found = next((name for name in DEFAULT_BRANCHES if self.commit(name)), "HEAD")
        target = self.attempt(
            "symbolic-ref", "--short", "refs/remotes/origin/HEAD" if found == "origin/HEAD" else found
        )
        name = os.fsdecode(target.stdout).strip() if found.endswith("HEAD") else found
        return name.removeprefix("origin/") or "main"

    @property
    def merging(self) -> list[str]:
        """The commits that an unfinished `git merge` is bringing in."""
        file = self.folder / "MERGE_HEAD"
        return file.read_text().split() if file.is_file() else []

    def submodule(self, path: str) -> Git | None:
        """The repository of a submodule, even of one that the working tree no longer has; None if never cloned."""
        env = {name: value for name, value in self.env.items() if name not in LOCATING_VARIABLES}
        place, stored = self.root / path, self.common / "modules" / path
        if (place / ".git").exists():
            with contextlib.suppress(UsageError):
                return Git.find(place, **env)
        elif stored.is_dir():
            return Git(stored, stored, stored, env | {"GIT_DIR": str(stored), "GIT_WORK_TREE": str(stored)})
        return None
