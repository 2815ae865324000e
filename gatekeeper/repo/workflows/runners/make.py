"""Prepare a call of make, which is run for real."""

from __future__ import annotations

import re

from gatekeeper.repo.workflows.files import join
from gatekeeper.repo.workflows.runners.call import Call
from gatekeeper.repo.workflows.script import Script, shell_flags


def scripts(call: Call) -> list[Script] | None:
    folder = join(call.folder, "/".join(call.values("-C", "--directory")))
    path = call.files.first(folder, *(call.values("-f", "--file") or ("GNUmakefile", "makefile", "Makefile")))
    if not path:
        return None
    text = call.files.text(path)
    included = {join(folder, name) for line in re.findall(r"(?m)^[-s]?include (.*)", text) for name in line.split()}
    others = (other for other in call.files.tree.files if other in included or other.endswith(".mk"))
    text = "\n".join([text, *map(call.files.text, others)])
    # Bash with the recorder takes the place of any Bourne shell. "-" leaves another SHELL, such as `true`, in place.
    shells = re.findall(r"(?m)^[^#\t\n]*\bSHELL *[:?]*=(.*)|^SHELL=(.*)", "\n".join([text, *call.own]))
    named = ["".join(shell) for shell in shells]
    flags = shell_flags(" ".join(named)) if all(re.search(r"sh\b", shell) for shell in named) else "-"
    # With parallel jobs, the order of the calls would be left to chance.
    arguments = (*(word for word in call.arguments if not re.fullmatch(r"-j\S*|--jobs\S*|\d+|\$\(.*", word)), "-j1")
    return [Script(text, path, folder=call.folder, flags=flags, arguments=arguments, program="make")]
