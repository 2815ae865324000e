"""Read the `session.run` calls of a noxfile."""

from __future__ import annotations

import ast
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gatekeeper.repo.workflows.files import Files
from gatekeeper.repo.workflows.runners.call import Call
from gatekeeper.repo.workflows.script import Script

_DEEPEST = 3


def every_call(files: Files, path: str) -> list[Call]:
    sessions = re.findall(r"""(?:def |name=["'])([\w-]+)""", files.text(path))
    return [Call("nox", ["--sessions", *sessions], "", {}, files)]


def scripts(call: Call) -> list[Script] | None:
    path = call.files.first(call.folder, *(call.values("-f", "--noxfile") or ["noxfile.py"]))
    if not path:
        return None
    try:
        module = ast.parse(call.files.text(path))
    except (SyntaxError, ValueError) as error:
        call.files.broken[path] = str(error)
        return []
    if call.has("-l", "--list", "--list-sessions", "--install-only"):
        return []
    noxfile = _Noxfile(call, {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}, {})
    list(
        noxfile.follow([node for node in module.body if isinstance(node, ast.Assign | ast.AnnAssign)], Script("", path))
    )
    chosen = call.values("-s", "-e", "-k", "--session", "--sessions", many=True)
    chosen = chosen or call.variables.get("NOXSESSION", "").replace(",", " ").split()
    chosen = [name.partition("-$")[0] for name in chosen if name[0] != "$"] or noxfile.names.get(
        "nox.options.sessions", []
    )
    tags = call.values("-t", "--tags", many=True)
    found: list[Script] = []
    for function in list(noxfile.functions.values()):
        marks = [mark for mark in function.decorator_list if "session" in ast.unparse(mark).partition("(")[0]]
        options = {word.arg: noxfile.words(word.value) for mark in marks for word in getattr(mark, "keywords", ())}
        name = "".join(options.get("name", [function.name]))
        named = any(each == name or each.startswith((f"{name}-", f"{name}(")) for each in chosen)
        wanted = (
            set(tags) & set(options.get("tags", ()))
            if tags
            else named
            if chosen
            else options.get("default") != ["False"]
        )
        if marks and wanted:
            found += noxfile.follow(function.body, Script("", path, folder=call.folder))
    return found


@dataclass(frozen=True)
class _Noxfile:
    call: Call
    functions: dict[str, ast.FunctionDef]
    names: dict[str, list[str]]

    def follow(self, body: list[ast.stmt], around: Script, depth: int = 0) -> Iterator[Script]:
        for statement in body:
            if _ends_session(statement):
                return
            match statement:
                case (
                    ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value)
                ):
                    self.names[ast.unparse(target)] = self.words(value)
                case ast.Expr(value=ast.Call() as call):
                    yield from self._called(call, around, depth)
                case ast.If(test=test):
                    ways = (f"only if `{ast.unparse(test)}`", f"unless `{ast.unparse(test)}`")
                    taken, other = (replace(around, restrictions=around.restrictions | {way}) for way in ways)
                    yield from self.follow(statement.body, taken, depth)
                    yield from self.follow(statement.orelse, other, depth)
                    around = other if any(map(_ends_session, statement.body)) else around
                case ast.Try(handlers=handlers):
                    caught = any(not any(isinstance(node, ast.Raise) for node in ast.walk(each)) for each in handlers)
                    yield from self.follow(
                        statement.body, replace(around, failure_ignored=around.failure_ignored or caught), depth
                    )
                    yield from self.follow(statement.finalbody, around, depth)
                case ast.With(items=managers):
                    caught = any("suppress" in ast.unparse(manager) for manager in managers)
                    yield from self.follow(
                        statement.body, replace(around, failure_ignored=around.failure_ignored or caught), depth
                    )
                case ast.FunctionDef():
                    self.functions.setdefault(statement.name, statement)
                case ast.For():
                    yield from self.follow(statement.body, around, depth)

    def _called(self, call: ast.Call, around: Script, depth: int) -> Iterator[Script]:
        name = ast.unparse(call.func)
        words = [word for argument in call.args for word in self.words(argument)]
        options = {keyword.arg: keyword.value for keyword in call.keywords}
        if name.endswith((".run", ".run_always")):
            forgiven = "success_codes" in options and set(self.words(options["success_codes"])) - {"0", "5"}
            env = options.get("env")
            pairs = zip(env.keys, env.values, strict=True) if isinstance(env, ast.Dict) else ()
            variables = tuple((" ".join(self.words(key)), " ".join(self.words(value))) for key, value in pairs if key)
            failure_ignored = around.failure_ignored or bool(forgiven)
            yield replace(
                around, text=shlex.join(words), line=call.lineno, variables=variables, failure_ignored=failure_ignored
            )
        elif (
            helper := "".join(words[:1]) if name.endswith(".notify") else name
        ) in self.functions and depth < _DEEPEST:
            if rest := self.functions[helper].args.vararg:
                self.names[rest.arg] = words[len(self.functions[helper].args.args) :]
            yield from self.follow(self.functions[helper].body, around, depth + 1)

    def words(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Constant(value=value):
                return [str(value)]
            case ast.Starred(value=value):
                return self.words(value)
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return [word for part in parts for word in self.words(part)][:200]
            case ast.BinOp(left=left, right=right):
                return (self.words(left) + self.words(right))[:200]
            case ast.BoolOp(values=choices):
                return next(filter(None, map(self.words, choices)), [])
            case ast.Attribute(attr="posargs"):
                return self.call.passed_on
            case ast.JoinedStr(values=parts):
                return ["".join(word for part in parts for word in self.words(part))]
        return self.names.get(ast.unparse(node), ["$unknown"])


def _ends_session(statement: ast.stmt) -> bool:
    match statement:
        case ast.Return() | ast.Expr(value=ast.Call(func=ast.Attribute(attr="skip"))):
            return True
    return False
