"""Finds the change that would be merged, and fetches what a shallow or partial checkout lacks."""

from __future__ import annotations

import base64
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from gatekeeper.core.text import one_line
from gatekeeper.errors import GateError, UsageError
from gatekeeper.github.event import Event
from gatekeeper.github.subject import Subject
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding, RungResult
from gatekeeper.report.parts import Part
from gatekeeper.system.process import Completed
from gatekeeper.trial.copy import walk

_DEEPER = ("--deepen=50", "--deepen=1000", "--unshallow")
_PAUSES = (0, 0.5, 1)  # seconds before each try to reach the remote
_CANNOT_FETCH = "run the job again; if that fails too, give it `contents: read`, or check out with `fetch-depth: 0`"
_MERGER = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Gatekeeper"), ("EMAIL", "gatekeeper@example.invalid"), ("DATE", "@1000000000 +0000"))
}


def locate(event: Event, working_directory: str) -> tuple[Path, str]:
    """The repository's root, and the project's folder in it. Links are not followed: a change can add one."""
    folder = Path(os.path.normpath(event.workspace / working_directory))
    if not folder.is_relative_to(event.workspace):
        raise UsageError(f"input 'working-directory' must be inside the workspace, not {working_directory!r}")
    inside = [place for place in (folder, *folder.parents) if place.is_relative_to(event.workspace)]
    root = next((place for place in reversed(inside) if (place / ".git").exists()), event.workspace)
    return root, "" if folder == root else folder.relative_to(root).as_posix()


@dataclass(frozen=True)
class Checkout:
    git: Git
    project: str
    signed_in: Git  # for fetching only: its environment holds the token
    scratch: Path

    @classmethod
    def open(cls, event: Event, working_directory: str, token: str, scratch: Path) -> Checkout:
        root, project = locate(event, working_directory)
        if not (root / ".git").exists():
            raise UsageError(f"{root} is not a git repository; run actions/checkout before Gatekeeper")
        trusting = [("safe.directory", str(root))]  # in a container, the checkout is another user's
        git = Git.find(root, **_settings(trusting))
        header = f"http.{event.server_url}/.extraheader"
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        # The empty value drops the header that actions/checkout may have left: GitHub refuses two.
        signing = [(header, ""), (header, f"AUTHORIZATION: basic {basic}")] if token else []
        if token:  # after an `ssh-key` checkout the remote is an ssh URL, and the container has no ssh
            signing.append((f"url.{event.server_url}/.insteadOf", f"git@{urlsplit(event.server_url).hostname}:"))
        return cls(git, project, git.with_env(**_settings(trusting + signing)), scratch)

    def with_current_base(self, subject: Subject) -> Subject:
        """The subject with the test merge's base, or else the base branch's tip. The event's can be much older."""
        if subject.queued or not subject.pull:
            return subject
        branch = subject.pull.base_branch
        listed = self._remote("ls-remote", "origin", f"refs/heads/{branch}")
        tips = {ref: oid for oid, _, ref in (line.partition("\t") for line in os.fsdecode(listed.stdout).splitlines())}
        at_hand = filter(None, map(self.git.commit, (f"refs/remotes/origin/{branch}", subject.base)))
        parents = self._parents("HEAD")
        agreed = subject.base if parents == [subject.base, subject.head] else None
        tip = tips.get(f"refs/heads/{branch}") or agreed or next(at_hand, None)
        if tip is None:
            raise GateError(f"cannot find the tip of the base branch {branch}; {_CANNOT_FETCH}", listed.output)
        # After a pull request is given another base branch, GitHub can keep the merge into the old one.
        if parents[1:] == [subject.head] and self._is_on_branch(parents[0], replace(subject, base=tip)):
            return replace(subject, base=parents[0])
        return replace(subject, base=tip)

    def change(self, subject: Subject) -> Change:
        """The base against the result of the merge, whichever commit is checked out."""
        self._fetch(subject, subject.base, subject.head)
        self._fetch_files("--no-walk", subject.base, subject.head)
        if subject.queued:
            return self._between(subject.base, subject.head)
        if self._parents("HEAD") == [subject.base, subject.head]:  # GitHub's test merge
            return self._between(subject.base, self.git.text("rev-parse", "HEAD"))
        fork_point = self._fork_point(subject)
        if fork_point != subject.base and (merge := self._merge(subject)):
            return self._between(subject.base, merge)
        return self._between(fork_point, subject.head)

    def base_tree(self, subject: Subject) -> Tree:
        return Tree.of(self.git, subject.base, self.project)

    def prepare(self, subject: Subject, change: Change) -> bool:
        """Fetch what the ladder will read, so that no git command needs the token while the change's code runs.

        That is the pull request's own commits, and the files in Git LFS. Returns False if some commits are missing.
        """

        def is_cut() -> bool:
            own = self.git.text("rev-list", f"{subject.base}..{subject.head}").split()
            return not self._cut_points().isdisjoint(own)

        for deeper in _DEEPER:
            if self._shallow and is_cut():
                self._from_origin(deeper, subject.base, subject.head)
        if change.head_sha != subject.head and change.head_sha in (cut := self._cut_points()):
            # Both parents of the test merge are here now, but git hides them while it lists the merge as shallow.
            (self.git.common / "shallow").write_text("".join(f"{oid}\n" for oid in sorted(cut - {change.head_sha})))
        self._fetch_files(f"{subject.base}..{subject.head}")
        if fork_points := self.git.attempt("merge-base", "--all", subject.base, subject.head).stdout.decode().split():
            self._fetch_files("--no-walk", *fork_points)
        if self.git.attempt("config", "--local", "filter.lfs.smudge").code == 0:  # checked out with `lfs: true`
            self._remote("lfs", "fetch", "origin", change.base_sha, change.head_sha)
        return not is_cut()

    def _is_on_branch(self, commit: str, subject: Subject) -> bool:
        """Whether `commit` is the subject's base or one of its ancestors."""
        if commit == subject.base:
            return True
        self._fetch(subject, subject.base)
        for deeper in ("", *_DEEPER[:-1]):  # past that depth, merging afresh is cheaper and as right
            if deeper and self._shallow:
                self._from_origin(deeper, subject.base)
            if self.git.attempt("merge-base", "--is-ancestor", commit, subject.base).code == 0:
                return True
        return False

    def _cut_points(self) -> set[str]:
        """The commits whose parents a shallow clone lacks."""
        return set((self.git.common / "shallow").read_text().split()) if self._shallow else set()

    def _fetch_files(self, *revisions: str) -> None:
        """In a partial clone, git would fetch each missing file when it is first read, and without our token."""
        if self.git.attempt("config", "--get-regexp", r"^remote\.origin\.promisor$|^extensions\.partialclone$").code:
            return
        said = ""
        for _ in range(3):  # the folders, then the files in them, then a last look
            listed = self.git.text("rev-list", "--objects", "--missing=print", *revisions).splitlines()
            missing = "".join(f"{line[1:]}\n" for line in listed if line.startswith("?"))
            if not missing:
                return
            said = self._from_origin("--filter=blob:none", "--stdin", stdin=missing.encode())
        raise GateError(f"the checkout is a partial clone, and its files cannot be fetched; {_CANNOT_FETCH}", said)

    def history(self) -> Change:
        """The checked-out commit, with all that led to it."""
        change = self.tip()
        if self._shallow:
            self._from_origin("--unshallow", change.head_sha)  # if this fails, the audit says what it could not look at
        return change

    def tip(self) -> Change:
        """The checked-out commit, as both the base and the head."""
        head = self.git.commit("HEAD")
        if head is None:
            raise UsageError("the checkout has no commit; run actions/checkout before Gatekeeper")
        self._fetch_files(head)
        return self._between(head, head)

    def log(self, subject: Subject, field: str) -> list[str]:
        """One of `git log`'s format fields, for each of the pull request's commits."""
        return self.git.names("log", "-z", f"--format={field}", f"{self._fork_point(subject)}..{subject.head}")

    def edited_by_earlier_steps(self) -> list[str]:
        """The tracked files that differ from the checked-out commit."""
        return self.git.names("ls-files", "-z", "--modified")

    def _between(self, base: str, head: str) -> Change:
        self._fetch_files("--no-walk", base, head)
        checked_out = head == self.git.commit("HEAD")
        git = self.git.with_env(GIT_INDEX_FILE=str((self.git.folder if checked_out else self.scratch) / "index"))
        if not checked_out:
            git.run("read-tree", head)
        change = replace(Change.between(git, base, head, self.project), in_working_tree=checked_out)
        if self.project and not (change.head.files or change.base.files):
            raise UsageError(f"input 'working-directory': the repository has no folder {self.project!r}")
        return change

    def _parents(self, commit: str) -> list[str]:
        """Read from the commit itself: in a shallow clone, git's other commands show none."""
        header = self.git.attempt("cat-file", "commit", commit).stdout.partition(b"\n\n")[0]
        return [line[7:].decode() for line in header.splitlines() if line.startswith(b"parent ")]

    @property
    def _shallow(self) -> bool:
        return (self.git.common / "shallow").exists()

    def _fetch(self, subject: Subject, *commits: str) -> None:
        def lacking() -> list[str]:
            return [commit for commit in commits if not self.git.commit(commit)]

        if not lacking():
            return
        said = self._from_origin(*(["--depth=1"] if self._shallow else []), *lacking())
        if lacking() and (pull := subject.pull):  # a server that hands out named refs only
            for ref in (f"refs/heads/{pull.base_branch}", f"refs/pull/{pull.number}/head"):
                self._from_origin(*(["--depth=50"] if self._shallow else []), ref)
        if missing := lacking():
            role = "head" if missing[0] == subject.head else "base"
            lacks = f"the {role} commit {missing[0][:7]} is not in the checkout and cannot be fetched"
            raise GateError(f"{lacks}; {_CANNOT_FETCH}", said)

    def _fork_point(self, subject: Subject) -> str:
        for deeper in ("", *_DEEPER):
            if deeper and self._shallow:
                self._from_origin(deeper, subject.base, subject.head)
            if (done := self.git.attempt("merge-base", subject.base, subject.head)).code == 0:
                return done.stdout.decode().strip()
        raise GateError(f"{subject.head[:7]} shares no history with its base; check out with `fetch-depth: 0`")

    def _merge(self, subject: Subject) -> str | None:
        """None if there are conflicts, or if git is older than 2.38."""
        tree = self.signed_in.attempt("merge-tree", "--write-tree", subject.base, subject.head)
        parents = ("-p", subject.base, "-p", subject.head, "-m", "Merge", "--no-gpg-sign")
        merge = (
            None
            if tree.code
            else self.git.with_env(**_MERGER).text("commit-tree", *parents, tree.stdout.decode().strip())
        )
        self.restore_owner()
        return merge

    def _from_origin(self, *args: str, stdin: bytes = b"") -> str:
        quiet = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--refmap=")
        # When asked for single files, the server must not assume that we have the files of our commits.
        by_id = ("-c", "fetch.negotiationAlgorithm=noop") if stdin else ()
        return one_line(self._remote(*by_id, "fetch", *quiet, "origin", *args, stdin=stdin).output, 1000)

    def _remote(self, *args: str, stdin: bytes = b"") -> Completed:
        """Run a git command that talks to the remote, and retry it if it fails."""
        for pause in _PAUSES:
            time.sleep(pause)
            done = self.signed_in.attempt(*args, stdin=stdin)
            if done.code == 0 or done.timed_out:
                break
        self.restore_owner()
        return done

    def restore_owner(self) -> None:
        """Files that root leaves in the checkout would stop a self-hosted runner from cleaning it."""
        owner = self.git.common.stat()
        if os.geteuid() == 0 and owner.st_uid != 0:
            for _, entry in walk(str(self.git.common)):
                if entry.stat(follow_symlinks=False).st_uid == 0:
                    os.lchown(entry.path, owner.st_uid, owner.st_gid)


def at_head(rung: RungResult, change: Change, head: str) -> RungResult:
    """Convert line numbers from the test merge to the pull request's head, which links and annotations use."""
    if change.head_sha == head or not rung.findings:
        return rung
    shift = Change.between(change.git, head, change.head_sha)

    def moved(finding: Finding) -> Finding:
        if not (finding.path and finding.line and finding.path in shift.touched):
            return finding
        return replace(finding, path=shift.old_path(finding.path), line=_line_before(shift, finding.path, finding.line))

    return replace(rung, findings=tuple(map(moved, rung.findings)))


def parts_at_head(parts: tuple[Part, ...], change: Change, head: str) -> tuple[Part, ...]:
    """The same for the lines that the parts link to."""
    if change.head_sha == head or not parts:
        return parts
    shift = Change.between(change.git, head, change.head_sha)

    def moved(part: Part) -> Part:
        if part.path not in shift.touched:
            return part
        line, end_line = (number and _line_before(shift, part.path, number) for number in (part.line, part.end_line))
        part = replace(part, path=shift.old_path(part.path), line=line, end_line=end_line)
        unrun = tuple(_line_before(shift, part.path, number) for number in part.unrun)
        return replace(part, unrun=unrun).graded() if unrun else part

    return tuple(map(moved, parts))


def _line_before(shift: Change, path: str, line: int) -> int:
    """Return where a line of the head's `path` is on the base of `shift`."""
    found = line
    for hunk in shift.hunks(path):
        if line >= hunk.new.start:
            found = max(hunk.old.start, hunk.old.stop + line - hunk.new.stop)
    return found


def _settings(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Git settings as variables, which unlike arguments are hidden from other users."""
    given = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdecimal() else 0
    env = {"GIT_CONFIG_COUNT": str(first + len(pairs))}
    for number, (key, value) in enumerate(pairs, first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env
