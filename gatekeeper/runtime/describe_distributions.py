"""Print, as JSON, what each installed distribution requires, and which of them provide the named modules.

A module that is found outside any distribution has the provider "". Nothing is imported.
"""

import importlib.metadata
import importlib.util
import json
import sys

del sys.path[0]
wanted = json.load(sys.stdin)
tops = {name.partition(".")[0] for name in wanted}
requires, modules = {}, {}
for distribution in importlib.metadata.distributions():
    name = distribution.metadata["Name"] or ""
    files = [line.partition(",")[0] for line in (distribution.read_text("RECORD") or "").splitlines()]
    code = [path for path in files if path.endswith((".py", ".so", ".pyd", ".pth")) and not path.startswith("..")]
    stems = {
        path.partition(".")[0].replace("/", ".") for path in code if path.partition("/")[0].partition(".")[0] in tops
    }
    modules[name] = stems or set((distribution.read_text("top_level.txt") or "").split()) & tops
    requires[name] = {"requires": distribution.requires or [], "is_empty": bool(files) and not code}


def providers(module: str) -> list[str]:
    """The distributions with the longest match, since several can share a namespace such as `google`."""
    parts = module.split(".")
    if parts[0] in getattr(sys, "stdlib_module_names", ()):
        return [""]
    for depth in range(len(parts), 0, -1):
        prefix = ".".join(parts[:depth]) + "."
        if found := [name for name, stems in modules.items() if any((stem + ".").startswith(prefix) for stem in stems)]:
            is_namespace = not any(
                stem + "." in (prefix, prefix + "__init__.") for name in found for stem in modules[name]
            )
            return [] if is_namespace and depth < len(parts) else found
    spec = parts[0] in sys.modules or importlib.util.find_spec(parts[0])
    return [""] if spec else []


print(json.dumps({"distributions": requires, "providers": {module: providers(module) for module in wanted}}))
