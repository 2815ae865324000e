"""Each sample is decided for a small made-up environment. A few run in this suite's own, which has the same packages."""

import pytest
from projects import append, swap
from smoke_samples import PYPROJECT, change_in_memory, depending_on, findings, prepend, said, slow_except

from gatekeeper.repo import requirements
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.smoke import dependencies
from gatekeeper.rungs.smoke.environment import Environment, required_by

YAML = {"shop/price.py": prepend("import yaml")}
LAZY = {"shop/price.py": swap("    return", "    from yaml import safe_load\n    return")}
EXTRA = {PYPROJECT: append('[project.optional-dependencies]\nyaml = ["PyYAML"]\n')}
BUILT = {PYPROJECT: append('[build-system]\nrequires = ["setuptools"]\n')}
APPLICATION = {PYPROJECT: None, "requirements.txt": "requests\n", "requirements-dev.txt": "locust\nPyYAML\n"}
LOAD_TEST = {"load.py": "import locust\nimport yaml\n"}


def library(name):
    return {"libs/a/pyproject.toml": f"[project]\nname = '{name}'\n", "requirements.txt": append("./libs/a\n")}


UNDECLARED = {
    "a tool's file that the product imports": ("only for development", {"load.py": "import locust\n", "shop/a.py": "import load\n"}, APPLICATION),
    "another package's folder": ("only for development", {**YAML, **library("other")}, APPLICATION),
    "not declared": ("undeclared-dependency: shop/price.py imports yaml, but pyyaml is not declared", YAML),
    "in a function": ("pyyaml is not declared", LAZY),
    "by name": ("pyyaml is not", {"shop/a.py": "import importlib\nyaml = importlib.import_module('yaml')\n"}),
    "for development": ("only for development", {**YAML, PYPROJECT: swap('"pytest"', '"pytest", "pyyaml"')}),
    "a tool's own": ("the development tool pytest", {"shop/a.py": "import pluggy\n"}),
    "someone else's": ("indirect-dependency: shop/a.py imports idna", {"shop/a.py": "import idna\n"}),
    "no longer declared": ("pyyaml is not", {PYPROJECT: swap(", 'pyyaml'", "")}, {**YAML, **depending_on("requests", "pyyaml")}),
    "an application": ("only for development", YAML, {PYPROJECT: None, "requirements.txt": "requests\n", "requirements-dev.txt": "PyYAML\n"}),
    "only pinned": ("indirect-dependency", {"shop/a.py": "import idna\n"}, {PYPROJECT: None, "requirements.in": "requests\n", "requirements.txt": "idna==3\nrequests==2\n"}),
    "not in the package's list": ("only in requirements.txt", {**YAML, "requirements.txt": "requests\npyyaml\n"}, BUILT),
    "in a group of any name": ("only for development", {**YAML, PYPROJECT: swap("dev =", 'tools = ["pyyaml"]\ndev =')}, BUILT),
    "in a package that the product imports": ("tools/load.py", {"tools/load.py": "import yaml\n", "shop/a.py": "import tools.load\n"}),
    "an extra, in a module that did without": ("`import shop.price` now fails", YAML, EXTRA),
    "an extra, always loaded": ("optional-dependency", {"shop/__init__.py": "from . import price\n"}, {**YAML, **EXTRA}),
}  # fmt: skip
FINE = {
    "a file that a development tool runs": (LOAD_TEST, APPLICATION),
    "declared by its folder": ({**YAML, **library("PyYAML")}, APPLICATION),
    "declared under another name": {**YAML, **depending_on("PyYAML>=6")},
    "an extra, in a function": {**LAZY, **EXTRA},
    "an extra, in a module of its own": {"shop/export.py": "import yaml\n", **EXTRA},
    "through an extra of a dependency": {"shop/a.py": "import cryptography\n", **depending_on("pyjwt[crypto]")},
    "optional": {"shop/a.py": "try:\n    import yaml\nexcept ImportError:\n    yaml = None\n"},
    "for the type checker": {"shop/a.py": "import typing\nif typing.TYPE_CHECKING:\n    import yaml\n"},
    "for an old Python": {"shop/a.py": "import sys\nif sys.version_info < (3, 11):\n    import tomli\n"},
    "a renamed command that needed the extra before": (
        {"shop/cli.py": None, "shop/main.py": "import yaml\n", PYPROJECT: swap("shop.cli", "shop.main")},
        {"shop/cli.py": "import yaml\n", **EXTRA},
    ),
    "requirements.txt is the real list": (
        {"shop/a.py": "import click\n", "requirements.txt": append("click\n")},
        {**YAML, **BUILT, "requirements.txt": "pyyaml\n"},
    ),
    "a script": {"scripts/fill.py": "import yaml\n"},
    "helpers for tests": {"shop/testing.py": "import pytest\n"},
    "declared, and not installed": {"shop/a.py": "import bs4\n", **depending_on("beautifulsoup4")},
    "undeclared before": ({"shop/a.py": "import yaml\n"}, YAML),
    "a project that declares nothing": (YAML, {PYPROJECT: None}),
}


# Each distribution's module, and what it requires.
INSTALLED = {
    "click": ("click", []),
    "cryptography": ("cryptography", []),
    "idna": ("idna", []),
    "pluggy": ("pluggy", []),
    "pyjwt": ("jwt", ['cryptography>=3; extra == "crypto"']),
    "pytest": ("pytest", ["pluggy"]),
    "pyyaml": ("yaml", []),
    "requests": ("requests", ["idna"]),
}


def made_up_environment(modules):
    providers = {
        module: frozenset(name for name, (top, _) in INSTALLED.items() if top == module.partition(".")[0])
        for module in modules
    }
    return Environment(providers, {name: required_by(lines) for name, (_, lines) in INSTALLED.items()}, frozenset())


def decided(head, base=None):
    change = change_in_memory(head, base)
    return said(dependencies.findings(change, dependencies.uses_in_doubt(change), made_up_environment))


def head_and_base(case):
    return case if isinstance(case, tuple) else (case, None)


@pytest.mark.parametrize("name", UNDECLARED)
def test_a_package_that_users_would_lack_fails(name):
    words, *change = UNDECLARED[name]
    [line] = decided(*change)
    assert words in line


@pytest.mark.parametrize("name", FINE)
def test_a_look_alike_is_quiet(name):
    assert decided(*head_and_base(FINE[name])) == []


@pytest.mark.parametrize("name", slow_except(UNDECLARED, "not declared", "someone else's", "an extra, always loaded"))
def test_a_package_that_users_would_lack_fails_in_a_real_environment(repo, name):
    words, *change = UNDECLARED[name]
    [line] = said(findings(repo, "dependencies", *change))
    assert words in line


@pytest.mark.parametrize("name", slow_except(FINE, "through an extra of a dependency"))
def test_a_look_alike_is_quiet_in_a_real_environment(repo, name):
    assert said(findings(repo, "dependencies", *head_and_base(FINE[name]))) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.9"\nA_b = "^1"\nc = {version = "*", optional = true}\n[tool.poetry.group.dev.dependencies]\nd = "*"'),
        ("pyproject.toml", '[project]\ndependencies = ["a.b>=1; os_name == \'nt\'"]\noptional-dependencies = {fast = ["c"], test = ["d"]}'),
        ("setup.py", 'BASE = ["a-b"]\nMORE = {"fast": ["c"], "dev": BASE[:0] + ["d"]}\nsetup(install_requires=BASE, extras_require=MORE)'),
        ("setup.cfg", "\ufeff[options]\r\ninstall_requires =\r\n  a-b>=1  # why\r\n[options.extras_require]\r\nfast = c\r\ntests = d\r\n"),
        ("Pipfile", '[packages]\na-b = "*"\n[fast]\nc = {version = "*"}\n[dev-packages]\nd = "*"'),
    ],
)  # fmt: skip
def test_each_way_of_declaring_is_read(path, text):
    tree = Tree(None, {}).overlay({path: text.encode()})
    found = [(each.name, each.scope.name) for each in requirements.declared_in(tree, path)]
    assert found == [("a-b", "ALWAYS"), ("c", "EXTRA"), ("d", "DEVELOPMENT")]
