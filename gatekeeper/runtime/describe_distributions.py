"""Print, as JSON, what each installed distribution requires, and which of them provide the named modules.

A module that is found outside any distribution has the provider "". Nothing is imported.
"""

import importlib.metadata
import importlib.util
import json
import sys

CODE_SUFFIXES = (".py", ".so", ".pyd", ".pth")


def installed_files(distribution: importlib.metadata.Distribution) -> list[str]:
    return [line.partition(",")[0] for line in (distribution.read_text("RECORD") or "").splitlines()]


def modules_in(distribution: importlib.metadata.Distribution, code_files: list[str], top_names: set[str]) -> set[str]:
    """Return a distribution's modules under these top-level names. A package is listed as "package.__init__"."""
    modules = (path.partition(".")[0].replace("/", ".") for path in code_files)
    found = {module for module in modules if module.partition(".")[0] in top_names}
    return found or set((distribution.read_text("top_level.txt") or "").split()) & top_names


def providers(module: str, modules_by_distribution: dict[str, set[str]]) -> list[str]:
    """Return the distributions that provide a module: [""] if it is found outside any, and [] if it is not found.

    The longest match counts, since several can share a namespace such as `google`.
    """
    parts = module.split(".")
    if parts[0] in getattr(sys, "stdlib_module_names", ()):
        return [""]
    for depth in range(len(parts), 0, -1):
        package = ".".join(parts[:depth])
        found = {
            name: modules
            for name, modules in modules_by_distribution.items()
            if any(f"{each}.".startswith(f"{package}.") for each in modules)
        }
        if found:
            is_namespace = not any(package in modules or f"{package}.__init__" in modules for modules in found.values())
            return [] if is_namespace and package != module else list(found)
    return [""] if parts[0] in sys.modules or importlib.util.find_spec(parts[0]) else []


def main(wanted: list[str]) -> dict[str, object]:
    top_names = {module.partition(".")[0] for module in wanted}
    facts = {}
    modules = {}
    for distribution in importlib.metadata.distributions():
        name = distribution.metadata["Name"] or ""
        files = installed_files(distribution)
        code_files = [path for path in files if path.endswith(CODE_SUFFIXES) and not path.startswith("..")]
        modules[name] = modules_in(distribution, code_files, top_names)
        facts[name] = {"requires": distribution.requires or [], "is_empty": bool(files) and not code_files}
    return {"distributions": facts, "providers": {module: providers(module, modules) for module in wanted}}


del sys.path[0]
print(json.dumps(main(json.load(sys.stdin))))
