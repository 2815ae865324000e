"""Checks that the wheel still builds, and has the modules and the data files that the code in it needs."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from gatekeeper.core.text import name_some, one_line
from gatekeeper.repo import requirements, tool_settings
from gatekeeper.repo.layout import normalized
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.project import Project
from gatekeeper.rungs.smoke.subject import SCRIPT_SECONDS, CannotCheck, Subject
from gatekeeper.syntax.imports import When
from gatekeeper.system.user import acting_as
from gatekeeper.trial.copy import remove
from gatekeeper.trial.trial import Access

_COMMAND = "uv build --wheel && unzip -l dist/*.whl"
_SETTINGS = (
    *("build-system", "project.name", "project.readme", "project.license", "project.license-files", "tool.setuptools"),
    *("tool.hatch.build", "tool.poetry.packages", "tool.poetry.include", "tool.poetry.exclude", "tool.flit"),
    *("tool.pdm.build", "tool.uv.build-backend"),
)
_COMPILES = re.compile(
    r"(?i)maturin|meson|scikit.build|cython|pybind11|nanobind|setuptools.rust|ext.modules|cffi_modules"
)
_NO_BACKEND = re.compile(
    r"Failed to (resolve|install) requirements from|Failed to (fetch|download)|No interpreter found"
)
_NOT_DATA = re.compile(
    r"(?i)\.(pyi?|pyx|pxd|c|h|cpp|rs|po|pot)$|(^|/)(\.[^/]*|(readme|license|changelog|claude|agents)[^/]*)$"
)


class Build(NamedTuple):
    sizes: Mapping[str, int]  # of the files in the wheel
    error: str = ""  # what the build printed, if it failed


def _builds_a_wheel(side: Project) -> bool:
    return side.is_package and ("build-system" in side.pyproject or "setup.py" in side.tree)


def _compiles(side: Project) -> bool:
    tables = (side.setting(key) for key in ("build-system", "tool.setuptools"))
    return bool(_COMPILES.search(f"{[*tables]} {side.tree.text('setup.py')}"))


def _settings(side: Project) -> object:
    """All that decides which files go into the wheel."""
    sections = tool_settings.read(side.tree, "setup.cfg", {"setup.cfg": "options"}) or {}
    options = {
        name: {k: v for k, v in section.items() if "requires" not in k}
        for name, section in sections.items()
        if "require" not in name
    }
    setup_py = re.sub(r"""(?m)^.*(version *=|["'][\w\[\], .-]+[<>=~]=|::).*\n""", "", side.tree.text("setup.py"))
    return [side.setting(key) for key in _SETTINGS], options, setup_py, side.tree.text("MANIFEST.in")


def check(subject: Subject) -> list[Finding] | None:
    head = subject.head
    if not _builds_a_wheel(head) or not (doubtful := _in_doubt(subject)):
        return None
    if _compiles(head):
        raise CannotCheck("building it would compile extension modules, which can take minutes")
    imports = [(path, each.full_name) for path, each in subject.new_imports]
    return subject.unless_known_clean("wheel", lambda: _findings(subject), doubtful, imports)


def _in_doubt(subject: Subject) -> list[str]:
    """The files for whose sake a wheel must be built. A new module beside an old one goes wherever that one goes."""
    head, base = subject.head, subject.base
    added = [path for path in subject.touched if path in head.tree and path not in base.tree]
    removed = [path for path in subject.touched if path not in head.tree and path in base.tree]
    settings = str(_settings(head)) if added or removed or any(map(_is_build_file, subject.touched)) else ""
    found = ["the settings"] if settings and settings != str(_settings(base)) else []
    found += [path for path in removed if path in settings]
    lists_files = bool(re.search(r"\w\.py['\"]", str([head.setting(key) for key in _SETTINGS])))
    folders = {posixpath.dirname(path) or "." for path in base.sources} - set(head.roots) if added else set()
    for path in filter(head.layout.is_source, added):
        is_beside_old = (posixpath.dirname(path) or ".") in folders and not lists_files
        if not is_beside_old and path.startswith(head.layout.packages):
            found.append(path)
    for path, each in subject.new_imports:
        if each.when is not When.IF_POSSIBLE and each.top in head.top_names and head.is_product(path):
            found += [p for p in head.loaded_by(each.full_name) if each.top != head.module_of(path).partition(".")[0]]
    data = [path for path in added if _is_data(head, path)]
    return found + list(
        _data_in_use(subject, head, data, [p for p in head.sources if head.is_product(p)] if data else [])
    )


def _is_build_file(path: str) -> bool:
    return path in ("pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in")


def _is_data(side: Project, path: str) -> bool:
    return not (
        _NOT_DATA.search(path) or side.layout.is_test(path) or side.layout.is_verifier(path) or _is_build_file(path)
    )


def _data_in_use(subject: Subject, side: Project, data: Iterable[str], modules: list[str]) -> dict[str, str]:
    """Those of `data` that `modules` need, each with the evidence.

    Outside a package, a file that was read may be an input that a test chose, so the code must also locate it itself.
    """
    packages = tuple(
        {
            posixpath.dirname(path) + "/"
            for path in modules
            if "." in side.module_of(path) or path.endswith("__init__.py")
        }
    )
    locating = side.mentioning(r"__file__", modules)
    found, read = {}, None
    for path in data:
        is_inside = path.startswith(packages)
        naming = side.mentioning(
            rf"""["'/]{re.escape(posixpath.basename(path))}["']""", modules if is_inside else locating
        )
        if is_inside or naming:
            read = set(subject.files_read()) if read is None else read
            if path in read:
                found[path] = "the source reads it when the tests run"
            elif is_inside and naming:
                found[path] = f"{naming[0]} names it"
    return found


def _findings(subject: Subject) -> Iterator[Finding]:
    head, base = subject.head, subject.base
    built = _build(subject, head)
    if built.error:
        cause = _cause(built.error)
        if _NO_BACKEND.search(built.error) or not _builds_a_wheel(base) or _build(subject, base).error:
            raise CannotCheck(f"it cannot be built here: {cause}", built.error)
        message = f"the wheel no longer builds: {cause}"
        file = "pyproject.toml" if "build-system" in head.pyproject else "setup.py"
        yield finding("smoke/build", message, file, detail=f"$ uv build --wheel\n{built.error}")
        return
    missing = _missing(subject, head, built)
    if any(subject.old_path(path) in base.tree for path in missing) and _builds_a_wheel(base):
        before = _build(subject, base)
        known = set(missing) if before.error else set(_missing(subject, base, before))
        missing = {
            path: why
            for path, why in missing.items()
            if subject.old_path(path) not in known or (path not in base.tree and before.error)
        }
        if missing and known and not before.error and all(path not in base.tree for path in missing):
            same_kind = [
                p for p in sorted(known) if posixpath.splitext(p)[1] in {posixpath.splitext(m)[1] for m in missing}
            ]
            if same_kind:
                raise CannotCheck(f"it lacks {name_some(list(missing))}, but it already lacked {name_some(same_kind)}")
    by_folder: dict[str, list[str]] = {}
    for path in sorted(missing, key=lambda path: (missing[path].startswith("the rest"), path)):
        by_folder.setdefault(posixpath.dirname(path), []).append(path)
    for paths in by_folder.values():
        message = f"the wheel lacks {name_some(paths)}, although {missing[paths[0]]}"
        yield finding("smoke/not-shipped", message, paths[0], detail=f"$ {_COMMAND}")


def _missing(subject: Subject, side: Project, built: Build) -> dict[str, str]:
    """The files that belong in the wheel and are not there, each with the reason."""
    by_size = {(posixpath.basename(name), size) for name, size in built.sizes.items() if size}

    def is_shipped(path: str) -> bool:
        """At its own place, or at another one that the settings map it to."""
        if any(path.removeprefix(f"{root}/") in built.sizes for root in (*side.roots, *side.layout.roots)):
            return True
        return (posixpath.basename(path), len(side.tree.read(path) or b"")) in by_size and not path.endswith(
            "__init__.py"
        )

    side.tree.load(side.sources)
    own = [path for path in side.sources if not side.owner_of(path)]
    shipped = [path for path in own if is_shipped(path)]
    left_out = set(own) - set(shipped)
    tops = {side.module_of(path).partition(".")[0] for path in shipped}
    excluded = " ".join(re.findall(r"(?s)exclude.*?[\])]", str(_settings(side))))
    found = {}
    for path in sorted(left_out):
        top, *inner = side.module_of(path).split(".")
        is_meant = any(re.search(rf"(?<![A-Za-z]){part[:12]}", excluded) for part in inner) or side.layout.is_check(
            path
        )
        is_new = path not in subject.base.tree or side is subject.base
        if (
            top
            and top in tops
            and not is_meant
            and is_new
            and not any(map(requirements.is_for_development, inner[:-1]))
        ):
            found[path] = "the rest of its package is there"
    modules = {side.module_of(path) for path in left_out} - {""}
    for path, each in side.importers(modules):
        if path in shipped and each.when is not When.IF_POSSIBLE and not side.layout.is_check(path):
            found |= {
                p: f"{path} imports it"
                for p in side.loaded_by(each.full_name)
                if (p in left_out and not p.endswith(f"{each.top}/__init__.py"))
                or (p in left_out and each.top not in tops)
            }
    for entry in side.entry_points:
        if (target := side.modules.get(entry.target.partition(":")[0])) in left_out:
            found[str(target)] = f"it is the entry point `{entry.name}`"
    data = [path for path in side.tree.files if _is_data(side, path) and not side.owner_of(path)]
    near = tuple({posixpath.dirname(path) + "/" for path in shipped})
    data = [path for path in data if (path.startswith(near) or path in subject.touched) and not is_shipped(path)]
    return found | _data_in_use(subject, side, data, shipped)


def _build(subject: Subject, side: Project) -> Build:
    """With the project's own environment if it has the build backend, which needs no network. Else uv fetches it."""
    from uv import find_uv_bin

    workspace, python = subject.context.workspace, subject.context.python
    needed = {normalized(each.name) for each in requirements.of_build(side.tree)} or {"setuptools"}
    is_installed = needed <= set(map(normalized, python.distributions))
    with workspace.trial(side.tree, "wheel", Access.ONLINE) as trial:
        trial.stage()  # some backends ship what git knows of
        with acting_as(workspace.user):  # what an earlier build left would be shipped again
            for leftover in (
                *trial.root.glob("*.egg-info"),
                *trial.root.glob("*/*.egg-info"),
                trial.root / "build/lib",
            ):
                if not (trial.root / "build").is_symlink() or leftover.name != "lib":
                    remove(leftover)
        command = [
            find_uv_bin(),
            "build",
            "--wheel",
            "--color=never",
            "--python",
            python.executable,
            "-o",
            str(trial.spare),
        ]
        env = trial.env(UV_CACHE_DIR=str(trial.spare / "uv"), UV_HTTP_RETRIES="0", UV_HTTP_TIMEOUT="20")
        env = {name: value for name, value in env.items() if name != "PYTHONPATH"}
        for more in (["--no-build-isolation"], [])[not is_installed :]:
            done = trial.run([*command, *more], env=env, timeout=SCRIPT_SECONDS)
            if done.timed_out:
                raise CannotCheck(f"it was not built in {SCRIPT_SECONDS} s")
            for file in trial.spare.glob("*.whl"):
                with zipfile.ZipFile(io.BytesIO(trial.read(file))) as archive:
                    return Build({item.filename: item.file_size for item in archive.infolist()})
        return Build({}, trial.relative(done.output) or "the build made no wheel")


def _cause(output: str) -> str:
    errors = re.findall(r"(?m)^\W*((?:error|\w*Error|\w*Exception): .*|Caused by: .*)", output)
    return one_line(errors[0] if errors else output.rpartition("\n")[2])


def plant(project: Project) -> Tree | None:
    """A module outside any package, which the first shipped module imports."""
    path = next((path for _, path in sorted(project.modules.items()) if project.is_product(path)), None)
    if not (path and _builds_a_wheel(project)) or _compiles(project):
        return None
    mistake = b"\n\ndef gatekeeper_plant():\n    import tools.gatekeeper_plant\n"
    return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake, "tools/gatekeeper_plant.py": b"\n"})
