from hypothesis import given, settings
from hypothesis import strategies as st

from bot.playground.slack.blocks import accept_blocks, nodes
from handlers.cards.blocks import size
from handlers.cards.markdown import markdown

PIECES = [
    "\n",
    "\n\n",
    "  ",
    "- ",
    "1. ",
    "7. ",
    "> ",
    "# ",
    "```",
    "`",
    "**",
    "~~",
    "|a|b|\n|-|-|\n",
    "word",
    "\udcff",
    "😀",
]
PIECES += [
    "<!channel>",
    "<@U1>",
    "[a](https://b.example)",
    "[](x)",
    "![i](http://c.example)",
    "<https://d.example>",
    "---",
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join))
def test_any_text_makes_a_valid_block_that_pings_nobody_and_hides_no_address(text):
    block = markdown(text, 1500)
    accept_blocks([block])
    assert size(block) <= 1500
    leaves = [node for node in nodes(block) if node.get("type") and not node["type"].startswith("rich_text")]
    assert all(leaf["type"] == "text" or leaf.keys() == {"type", "url"} for leaf in leaves)


def test_a_numbered_list_goes_on_counting_after_code():
    first, code, second = markdown("1. Look:\n   ```\n   df -h\n   ```\n2. Free **space**")["elements"]
    assert (first["style"], code["elements"][0]["text"], second["offset"]) == ("ordered", "df -h", 1)
    assert second["elements"][0]["elements"][1] == {"type": "text", "text": "space", "style": {"bold": True}}
