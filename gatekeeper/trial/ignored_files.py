"""Finds the files that git does not hold but the project may need, such as a generated _version.py."""

from __future__ import annotations

import os
import posixpath
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from gatekeeper.repo.git import Git
from gatekeeper.repo.snapshot import TOOL_CACHES
from gatekeeper.system.cache import MARKER, digest
from gatekeeper.system.user import User
from gatekeeper.trial.copy import FileSource, parents, walk

_UNWANTED = TOOL_CACHES | {".git", "htmlcov", ".coverage", ".testmondata"}
_COPIED = (2000, 100 * 2**20)  # the most files and bytes of one ignored path that are copied rather than linked
_COPIED_WITHOUT_SANDBOX = (50_000, 2 * 2**30)


def ignored(git: Git) -> dict[str, FileSource]:
    """The checkout's ignored files and its submodules' files, by their paths from the repository's root."""
    paths = git.names("ls-files", "-z", "-oi", "--exclude-standard", "--directory")
    if (git.root / ".gitmodules").exists():
        paths += [line.partition("\t")[2] for line in git.names("ls-files", "-z", "-s") if line.startswith("160000")]
    return gather(git.root, paths)


def left_by_earlier_steps(git: Git) -> dict[str, FileSource]:
    """For a CI job's checkout, where all that git does not track was made for the tests: empty folders too."""
    untracked = git.names("ls-files", "-z", "-o", "--directory")
    found = gather(git.root, untracked) | ignored(git)
    for path in untracked:
        if path.endswith("/") and path.rstrip("/") not in found and _UNWANTED.isdisjoint(path.split("/")):
            empty = (folder for folder, folders, files in os.walk(git.root / path) if not (folders or files))
            found |= {os.path.relpath(folder, git.root): FileSource("folder", is_folder=True) for folder in empty}
    return found


def gather(
    root: Path, paths: Iterable[str], *, untrusted: bool = False, limit: tuple[int, int] = _COPIED
) -> dict[str, FileSource]:
    """Small things are copied. Environments, and whatever is too large to copy for each trial, are linked."""
    found: dict[str, FileSource] = {}
    done: set[str] = set()
    for path in sorted(path.rstrip("/") for path in paths):
        place = str(root / path)
        if _UNWANTED & set(path.split("/")) or not done.isdisjoint(parents(path)):
            continue
        done.add(path)
        try:
            files = [] if is_environment(place) else list(islice(files_in(place), limit[0] + 1))
            infos = {file: os.lstat(file) for file in files}
        except OSError:
            continue
        if is_environment(place) or len(files) > limit[0] or sum(info.st_size for info in infos.values()) > limit[1]:
            found[path] = FileSource(digest(place), link=place)
            continue
        for file, info in infos.items():
            name = path + file.removeprefix(place)
            key = digest(name, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
            if stat.S_ISLNK(info.st_mode):
                found[name] = FileSource(key, link=os.readlink(file))
            elif stat.S_ISREG(info.st_mode) and os.access(file, os.R_OK):
                found[name] = FileSource(key, bool(info.st_mode & 0o100), file=file, untrusted=untrusted)
    return found


def without_links(sources: Mapping[str, FileSource], root: Path) -> dict[str, FileSource]:
    """For a machine with no sandbox: copy what would be linked, and leave out what is too large even for that."""
    linked = [path for path, source in sources.items() if source.link == str(root / path)]
    everything = {**sources, **gather(root, linked, limit=_COPIED_WITHOUT_SANDBOX)}
    return {path: source for path, source in everything.items() if not _leads_outside(path, source.link)}


def moved_out(sources: Mapping[str, FileSource], root: Path, folder: Path, user: User) -> dict[str, FileSource]:
    """For a `user` who may not enter the checkout: copy what is linked into `folder` once, and link there instead.

    A virtual environment is left out, because it does not work in another place.
    """

    def copy_file(source: str, target: str) -> None:
        if os.path.isfile(source):  # not a socket or a pipe
            shutil.copy2(source, target)

    moved = {}
    for number, (path, source) in enumerate(sources.items()):
        place = root / path
        if source.link == str(place):
            if (place / "pyvenv.cfg").exists():
                continue
            target = folder / str(number) / place.name  # Node.js needs the name `node_modules`
            target.parent.mkdir()
            if place.is_dir():
                shutil.copytree(place, target, symlinks=True, copy_function=copy_file)
            else:
                copy_file(str(place), str(target))
            source = source._replace(link=str(target))
        elif source.link and Path(source.link).is_relative_to(root):
            source = source._replace(link=os.path.relpath(source.link, place.parent))
        moved[path] = source
    for _, entry in walk(str(folder)):
        os.lchown(entry.path, user.uid, user.gid)
    return moved


def is_environment(place: str) -> bool:
    named = os.path.basename(place) == "node_modules" or os.path.exists(f"{place}/pyvenv.cfg")
    return named and not os.path.islink(place)


def files_in(place: str) -> Iterator[str]:
    """A file itself, or the files below a folder, without caches: neither other tools' nor Gatekeeper's own."""
    if os.path.islink(place) or not os.path.isdir(place):
        yield place
        return
    for folder, folders, files in os.walk(place):
        if MARKER in files:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name not in _UNWANTED]
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        yield from (f"{folder}/{name}" for name in (*files, *links) if name not in _UNWANTED)


def _leads_outside(path: str, link: str | None) -> bool:
    target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link or ""))
    return link is not None and target.partition("/")[0] in ("", "..")
