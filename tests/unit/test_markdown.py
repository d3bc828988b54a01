import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.playground.slack.blocks import accept_blocks, nodes
from handlers.cards.blocks import size
from handlers.cards.markdown import fitted, markdown
from tests.support.slack.reading import flatten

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


@pytest.mark.parametrize(
    "text",
    [
        "Adds __rrshift__ to __init__.py, and _private_ names",
        "f(*args, **kwargs) calls g(*args, **kwargs), or h(**a)(**b)",
        '(a)**2 + b**(c), ["**/a", "**/b"] and calls[0]()',
        "a*b*c and 2**8 + x**y",
        "Ignores **/build/**, src/**/*.py, *.log*, *test*.py and **/a or **/b",
        "char *p, *q; SELECT * FROM a, 2 * 3 * 4, *args and *more",
        r"C:\Users\_me\.ssh and \\host\share\*",
        r"^\[(\d+)\]\.\*$ and a line that ends in \ " + "\nand goes on",
        "List<T> and <br>, &amp; &lt; &#35; &copy",
        "above\n---\nbelow\n===\n* * *\n___",
        "handlers[name](event) and ![x](y.png)",
        '[1]: https://a.example "the source"',
        "+ added\n+ lines",
        "#!/bin/sh\n#include <a.h>\n>>> 1 + 1\n>=3.11",
        "~/a and ~/b, ~~~ and `unclosed",
        "*" * 700 + "word" + "*" * 700,
        "[" * 700 + "word" + "]" * 700,
    ],
)
def test_what_is_not_plainly_markup_is_shown_as_written(text):
    assert flatten(markdown(text), {}) == text


@pytest.mark.parametrize("mark", ["> ", "- ", "1. ", "**a ", "[a]("])
def test_deep_nesting_loses_nothing(mark):
    block, is_whole = fitted(mark * 500 + "the end", 9000)
    assert is_whole and flatten(block, {}).endswith("the end")


def test_bold_holds_code_and_links():
    [section] = markdown("**Pass `**kwargs` to [it](https://a.example/b_(c))**, ~~not~~ this")["elements"]
    assert [(each.get("text") or each["url"], *each.get("style", [])) for each in section["elements"]] == [
        ("Pass ", "bold"),
        ("**kwargs", "bold", "code"),
        (" to ", "bold"),
        ("it", "bold"),
        (" (",),
        ("https://a.example/b_(c)",),
        (")",),
        (", ",),
        ("not", "strike"),
        (" this",),
    ]


@pytest.mark.parametrize(
    ("text", "styled"),
    [
        ("It is *not* fine (*très lent*).", [("not", "italic"), ("très lent", "italic")]),
        ("*Note:* it is _not checked yet_, like _private_", [("Note:", "italic"), ("not checked yet", "italic")]),
        ("**/var/log** is full, and so is **/tmp:** 9G", [("/var/log", "bold"), ("/tmp:", "bold")]),
    ],
)
def test_ordinary_emphasis_is_shown(text, styled):
    [section] = markdown(text)["elements"]
    assert [(each["text"], *each["style"]) for each in section["elements"] if "style" in each] == styled


def test_a_table_needs_no_blank_line_beside_it():
    table = "| a | b |\n|---|---|\n| 1 | 2 |"
    _, code, _ = markdown(f"**Sizes:**\n{table}\nThat is all.")["elements"]
    assert code == {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": table}]}


def test_lists_keep_their_numbers_and_depth():
    lists = markdown("200. fine\n404. missing\n     - a\n     - b\n\n405. refused")["elements"]
    assert [(each.get("offset"), each.get("indent"), len(each["elements"])) for each in lists] == [
        (199, None, 1),
        (403, None, 1),
        (None, 1, 2),
        (404, None, 1),
    ]
