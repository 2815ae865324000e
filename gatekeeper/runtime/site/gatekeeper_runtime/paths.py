"""Makes a process import the trial's copy of the project, and not the checkout or an installed copy."""

from __future__ import annotations

import os
import sys

COPY = os.environ.get("GATEKEEPER_COPY", "")
ORIGINS = [origin for origin in os.environ.get("GATEKEEPER_ORIGINS", "").split(os.pathsep) if origin]
_SITE = os.path.dirname(os.path.dirname(__file__))  # the folder that is on PYTHONPATH
_RUNTIME = os.path.dirname(_SITE)
_FINDERS_LEFT_ALONE = ("_frozen_importlib", "_distutils_hack", "_virtualenv")  # none serves an editable install
_RUNNING_MODULES = ("pytest", "_pytest", "pluggy", "py", "__main__")  # these cannot be imported anew
# Of `env` in `Popen._execute_child`: after self, args, executable, preexec_fn, close_fds, pass_fds and cwd.
_ENV_POSITION = 7

TYPE_CHECKING = False  # every process of a trial imports this module, and typing is slow to import
if TYPE_CHECKING:
    from typing import Any


def inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def is_a_runtime(folder: str) -> bool:
    """Whether a folder is the runtime of any copy of Gatekeeper. A project's tests may run Gatekeeper themselves."""
    return folder.endswith(os.sep + os.path.join("gatekeeper", "runtime", "site"))


def origin_of(path: str) -> str | None:
    """Return the checkout that `path` is in, or None. An environment inside the checkout is not part of it."""
    real = os.path.realpath(path)
    if inside(real, COPY or os.devnull) or "site-packages" in real.split(os.sep):
        return None
    prefixes = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
    for origin in ORIGINS:
        if inside(real, origin) and not any(inside(real, prefix) and inside(prefix, origin) for prefix in prefixes):
            return origin
    return None


def is_in_checkout(path: str) -> bool:
    """The runtime does not count, although it is in the checkout when Gatekeeper checks itself."""
    return not inside(path, _RUNTIME) and origin_of(path) is not None


def redirect(path: str) -> str:
    """Return the same path in the copy if `path` is in the checkout, and else `path`."""
    origin = origin_of(path) if COPY and path else None
    return COPY + os.path.realpath(path)[len(origin) :] if origin else path


def redirect_imports() -> None:
    """Point every way that an editable install has of finding the checkout at the copy."""
    for at, finder in enumerate(sys.meta_path):
        if hasattr(finder, "find_spec") and not finder.__module__.startswith(_FINDERS_LEFT_ALONE):
            sys.meta_path[at] = _Redirected(finder)
    redirect_folders()


def redirect_folders() -> None:
    """A fork of the warm process calls this again, once it has been told where its copy is."""
    global COPY
    COPY = os.environ.get("GATEKEEPER_COPY", "")
    sys.path[:] = [redirect(entry) for entry in sys.path if entry != _SITE] + [_SITE]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools finds namespace packages through a path hook
            for package, places in getattr(module, "NAMESPACES", {}).items():
                module.NAMESPACES[package] = [redirect(place) for place in places]


class _Redirected:
    """Wraps an import hook, whichever tool installed it, and moves what it finds in the checkout to the copy."""

    def __init__(self, finder: Any) -> None:
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = self._finder.find_spec(name, path, target)
        if spec is None or not (spec.has_location and spec.origin.endswith(".py") and origin_of(spec.origin)):
            return spec
        from importlib.util import spec_from_file_location

        places = spec.submodule_search_locations
        places = None if places is None else [redirect(place) for place in places]
        copied = redirect(spec.origin)
        if not os.path.exists(copied):
            return None
        return spec_from_file_location(name, copied, submodule_search_locations=places)


class _BuiltModules:
    """Asked last: finds what only the installed project has, such as an extension module or a generated file."""

    def __init__(self, roots: list[str]) -> None:
        self._roots = roots

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        from importlib.machinery import PathFinder

        package, _, module = name.rpartition(".")
        folder = package.replace(".", os.sep)
        in_copy = (os.path.join(root, folder) for root in self._roots)
        package_folder = next((place for place in in_copy if place in (path or ())), None)
        if package_folder is None or os.path.join(package_folder, module + ".py") in _removed():
            return None
        installed = [os.path.join(entry, folder) for entry in sys.path if entry.endswith("-packages")]
        spec = PathFinder.find_spec(name, installed)
        is_single_file = spec and spec.has_location and spec.submodule_search_locations is None
        return spec if is_single_file else None


def _removed() -> list[str]:
    """The modules that the other side of the change has and this one lacks. An installed copy must not fill in."""
    recorder = sys.modules.get(f"{__package__}.recorder")  # a process that records nothing has no plan
    return [recorder.ROOT + path for path in recorder.PLAN["removed"]] if recorder else []


def find_built_modules(roots: list[str]) -> None:
    if roots:
        sys.meta_path.append(_BuiltModules(roots))


def is_original(file: str, roots: list[str]) -> bool:
    """Whether a module's file is in the checkout or in an installed copy, although the trial's copy has it."""
    if not file.endswith(".py") or inside(file, COPY) or inside(file, _RUNTIME):
        return False
    _, site_packages, name = file.rpartition("-packages" + os.sep)
    copies = [os.path.join(root, name) for root in roots] if site_packages else []
    if file.startswith(tuple(ORIGINS)):
        copies.append(redirect(file))
    return any(os.path.isfile(copy) and not os.path.samefile(copy, file) for copy in copies)


def forget_originals(roots: list[str]) -> None:
    """Unload the project's modules that came from outside the copy, so that the tests import them anew.

    The project may be a library that pytest has already imported, such as `packaging`.
    """
    for name, module in list(sys.modules.items()):
        if "." in name or name in _RUNNING_MODULES:
            continue
        if is_original(getattr(module, "__file__", None) or "", roots):
            for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[each]


def reach_children_with_their_own_environment() -> None:
    """Add our variables to a child that is started with `env={...}`, which would otherwise not find the copy."""
    import subprocess

    start = subprocess.Popen._execute_child  # type: ignore[attr-defined]

    def start_with_ours(*args: Any) -> Any:
        return start(*args[:_ENV_POSITION], _with_our_variables(args[_ENV_POSITION]), *args[_ENV_POSITION + 1 :])

    subprocess.Popen._execute_child = start_with_ours  # type: ignore[attr-defined]


def _with_our_variables(env: Any) -> Any:
    if env is None or not all(isinstance(name, str) for name in env):
        return env
    python_path = [entry for entry in os.fspath(env.get("PYTHONPATH", "")).split(os.pathsep) if entry]
    if any(map(is_a_runtime, python_path)):
        return env
    ours = {name: value for name, value in os.environ.items() if name.startswith("GATEKEEPER_")}
    return {**ours, **env, "PYTHONPATH": os.pathsep.join([_SITE, *python_path])}


def add_roots(roots: str) -> None:
    """Put the project's own folders after the standard library, ahead of any installed copy of the project."""
    at = next((n for n, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    folders = [os.path.normpath(root) for root in roots.split(os.pathsep) if root]
    sys.path[at:at] = folders
    find_built_modules(folders)


def run_other_sitecustomize() -> None:
    """Run the interpreter's own sitecustomize module, which ours hides, but never the checkout's."""
    from importlib.machinery import PathFinder

    others = [entry for entry in sys.path[:-1] if entry]  # `redirect_imports` has put ours last
    path = [entry for entry in others if not inside(entry, COPY or os.devnull) and not origin_of(entry)]
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in path if not is_a_runtime(entry)])
    if spec and spec.origin and spec.origin.endswith(".py"):
        with open(spec.origin, "rb") as file:
            exec(compile(file.read(), spec.origin, "exec"), {"__name__": "sitecustomize", "__file__": spec.origin})
    if not PathFinder.find_spec("usercustomize", path):
        sys.modules["usercustomize"] = type(sys)("usercustomize")  # an empty one, or Python would run the checkout's
