"""The model's words on a forge, read by a CommonMark parser as the forge reads them."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from runners.coding.pull_request_body import inert

PIECES = ["`", "```", "~~~", "\n", " ", "\\", "@owner", "#1", "&#64;", "x", "*", "|", ".", "<img>", "![a](b)", "/merge"]


def test_markdown_stays_markdown():
    text = "**Adds** a `@property`:\n\n- one (`a`)\n\n```python\n@cache\ndef f(): ...\n```\n"
    assert inert(text) == text
    assert inert("Fixes #1, says @owner.\n/merge") == "Fixes `#1`, says `@owner`.\n\\/merge"


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_nothing_outside_code_acts_and_what_follows_is_not_swallowed(text):
    blocks = MarkdownIt().parse(f"{inert(text)}\n\nThe evidence")
    spans = [span for block in blocks for span in block.children or []]
    assert not {token.type for token in blocks + spans} & {"html_block", "html_inline", "image", "link_open"}
    assert not any(re.search(r"@\w|#\d", span.content) for span in spans if span.type == "text")
    assert spans[-1].content == "The evidence"
