"""Logs which changed lines of Jinja's and Django's templates are rendered.

A template is made of pieces: a tag, an expression or a stretch of text. Each changed line belongs to the pieces on it.
A line with none, such as an end tag, belongs to the last piece before it.
"""

from __future__ import annotations

import os
import sys

from . import recorder
from .events import Rendered, TemplatePiece
from .recorder import PLAN, ROOT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_WHOLE = -1  # the piece that stands for the template itself
# Django runs what is inside a block, and not the block's own node. The others do their work while it is parsed.
_NEVER_RENDERED_BY_DJANGO = ("BlockNode", "LoadNode", "CommentNode")
_patched: set[str] = set()


def start() -> None:
    recorder.file_listeners.append(_on_open)


def rendered(path: str, piece: int) -> None:
    """A marked Jinja template calls this."""
    recorder.record(Rendered(path, piece))


def _on_open(path: str) -> None:
    """An engine reads a template just before it compiles it, so this is early enough, and imports nothing."""
    if path in PLAN["templates"]:
        for module, patch in (("jinja2.environment", _patch_jinja), ("django.template.base", _patch_django)):
            if module in sys.modules and module not in _patched:
                _patched.add(module)
                patch(sys.modules[module])


def _changed_template(file: object) -> str:
    path = os.path.abspath(str(file))[len(ROOT) :]
    return path if path in PLAN["templates"] and os.path.abspath(str(file)).startswith(ROOT) else ""


def _lines_of(first: int, text: str | None) -> list[int]:
    """The lines of a piece. Of a stretch of text, only those that are not blank."""
    if text is None:
        return [first]
    return [first + offset for offset, line in enumerate(text.split("\n")) if line.strip()]


def _announce(path: str, lines_by_piece: list[list[int]]) -> set[int]:
    """Log the pieces that each changed line belongs to, and return all of those."""
    on_line: dict[int, list[int]] = {}
    for piece, lines in enumerate(lines_by_piece):
        for line in lines:
            on_line.setdefault(line, []).append(piece)
    chosen = set()
    for line in PLAN["templates"][path]:
        earlier = max((other for other in on_line if other < line), default=0)
        for piece in on_line.get(line) or on_line.get(earlier, [_WHOLE])[-1:]:
            recorder.record(TemplatePiece(path, piece, line))
            chosen.add(piece)
    recorder.record(TemplatePiece(path, _WHOLE, 0))
    return chosen


def _patch_django(base: Any) -> None:
    compile_nodelist = base.Template.compile_nodelist

    def marking(render: Callable[[Any], Any], path: str, piece: int) -> Callable[[Any], Any]:
        def marked(context: Any) -> Any:
            rendered(path, piece)
            return render(context)

        return marked

    def compile_marked(template: Any) -> Any:
        nodelist = compile_nodelist(template)
        if path := _changed_template(template.origin.name):
            nodes = [node for node in nodelist.get_nodes_by_type(base.Node) if getattr(node, "token", None)]
            nodes = [node for node in nodes if type(node).__name__ not in _NEVER_RENDERED_BY_DJANGO]
            lines = [
                _lines_of(node.token.lineno, node.s if isinstance(node, base.TextNode) else None) for node in nodes
            ]
            for piece in _announce(path, lines) - {_WHOLE}:
                nodes[piece].render_annotated = marking(nodes[piece].render_annotated, path, piece)
            nodelist.render = marking(nodelist.render, path, _WHOLE)
        return nodelist

    base.Template.compile_nodelist = compile_marked


def _patch_jinja(module: Any) -> None:
    parse = module.Environment._parse

    def parse_marked(environment: Any, source: str, name: str | None, filename: str | None) -> Any:
        tree = parse(environment, source, name, filename)
        if path := _changed_template(filename):
            _mark_jinja(tree, path, module.nodes)
            tree.set_environment(environment)
        return tree

    module.Environment._parse = parse_marked
    if cache := sys.modules.get("jinja2.bccache"):  # it must neither skip the marks nor keep them for the real program
        cache.BytecodeCache.get_bucket = lambda _, environment, *__: cache.Bucket(environment, "", "")
        cache.BytecodeCache.set_bucket = lambda *_: None


def _mark_jinja(tree: Any, path: str, nodes: Any) -> None:
    """Put a call of `rendered` before each statement that holds a piece with a changed line."""

    def call(piece: int, line: int) -> Any:
        arguments = [nodes.Const(path), nodes.Const(piece)]
        marker = nodes.ExprStmt(nodes.Call(nodes.ImportedName(f"{__name__}.rendered"), arguments, [], None, None))
        return marker.set_lineno(line)

    pieces = list(_jinja_pieces(tree, nodes))
    for piece in _announce(path, [lines for _, _, lines in pieces]) - {_WHOLE}:
        block, statement, _ = pieces[piece]
        position = next(at for at, each in enumerate(block) if each is statement)
        block.insert(position, call(piece, statement.lineno))
    tree.body.insert(0, call(_WHOLE, 1))


def _jinja_pieces(node: Any, nodes: Any) -> Iterator[tuple[list[Any], Any, list[int]]]:
    """Yield each piece as its block, its statement and its lines, in the template's order."""
    for field in ("body", "elif_", "else_"):
        block = getattr(node, field, None) or []
        for statement in block:
            if isinstance(statement, nodes.Output):
                yield from (
                    (block, statement, _lines_of(each.lineno, getattr(each, "data", None))) for each in statement.nodes
                )
            elif field != "elif_":  # which is no statement of its own
                yield block, statement, [statement.lineno]
            yield from _jinja_pieces(statement, nodes)
