"""Markdown as GitHub would show it, and text that tries to be Markdown."""

from hypothesis import strategies as st
from markdown_it import MarkdownIt

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`*_[]()<>|\\#!~&-+=. \n1ax", "```", "@maria", "</details>", "<!--", "http://a.invalid", "    ", "&lt;"]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def structure(text):
    """Every element but text and code spans, and the plain text, of what GitHub would show."""
    tokens = [token for block in GITHUB.parse(text) for token in (block, *(block.children or ()))]
    shape = [token.type for token in tokens if token.type not in ("text", "code_inline")]
    return shape, " ".join(token.content for token in tokens if token.type == "text")
