"""What counts as prose, and which of its links a change answers for."""

import pytest

from runners.evidence.generic import Generic, prose
from runners.repos.files import Delta

BASE = {
    "README.md": "[guide](docs/guide.md) and [old](never.md)\n",
    "docs/guide.md": "[back](../README.md)\n",
    "docs/two words.md": "Hello\n",
    ".gitignore": "made/\n",
    "shop/__init__.py": "",
}
SITE = BASE | {"mkdocs.yml": "", "docs/index.rst": "See :doc:`two <guide>`.\n"}


async def delta_of(lab, base, change):
    under_test = await lab.under_test(base, change)
    return await Delta.between(lab.mirror, under_test.base, under_test.tree)


async def read(lab, base, change):
    return await Generic().read(await delta_of(lab, base, change), 2)


def test_prose_is_told_from_text_that_programs_read():
    for_people = "README LICENSE-MIT CHANGES.txt a.rst a.adoc docs/ref/a.txt tests/README.md book/src/a.md news/1.doc"
    for_programs = """requirements.txt docs/requirements.txt CMakeLists.txt docs/conf.py license.py words.txt history
        templates/mail.md tests/cases/README.md tests/a.md src/prompt.md docs/_templates/a.rst"""
    assert list(filter(prose.is_prose, f"{for_people} {for_programs}".split())) == for_people.split()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"README.md": "a", "docs/a.png": b"\0"}, True),
        ({"docs/guide.md": None}, True),
        ({"shop/mail.md": "a"}, False),
        ({"shop/__init__.py": None, "shop/README": ""}, False),
        ({}, False),
    ],
)
async def test_a_change_of_prose_alone(lab, change, expected):
    assert prose.is_only_prose(await delta_of(lab, BASE, change)) == expected


@pytest.mark.parametrize(
    ("base", "change", "places"),
    [
        (BASE, {"README.md": BASE["README.md"] + "[a](docs/two%20words.md#b) [c](/docs) [d](../../issues)"}, []),
        (BASE, {"a.md": "`[a](b.md)`\n```\n[a](c.md)\n```\n<!-- <a href='d'> -->\n\n[e](made/f.md) [g](h://i)"}, []),
        (BASE, {"a.md": "One\n[a](b.md)\n\n<img src='c.png'>\n\n[d](LICENSE)"}, ["a.md:2", "a.md:4", "a.md:6"]),
        (BASE, {"a.rst": "`c <d_>`_ ::\n\n  `e <f.rst>`_\n\n.. image:: g.png\n"}, ["a.rst:5"]),
        (BASE, {"a.rst": "`a <b.rst>`_\n", "a.adoc": "----\nlink:a[]\n----\nlink:b[]"}, ["a.adoc:4", "a.rst:1"]),
        (BASE, {"docs/guide.md": None}, ["README.md:1"]),
        (BASE, {"docs/guide.md": None, "docs/a/guide.md": BASE["docs/guide.md"]}, ["README.md:1", "docs/a/guide.md:1"]),
        (SITE, {"docs/a.md": "[a](guide) [b](guide.html) [c](../guide/) [d](/guide.md) [e](genindex.html)"}, []),
        (SITE, {"docs/a.md": "[a](giude.md) [b](shop.Cart)"}, ["docs/a.md:1"]),
        (SITE, {"docs/guide.md": None}, ["README.md:1", "docs/index.rst:1"]),
    ],
)
async def test_only_the_links_that_a_change_adds_or_breaks_count(lab, base, change, places):
    parse, consistency = await read(lab, base, change)
    assert (parse.status, consistency.status) == ("passed", "failed" if places else "passed")
    assert sorted(line.partition(": ")[0] for line in consistency.output.splitlines()) == places


async def test_beside_code_a_broken_link_is_a_note(lab):
    _, consistency = await read(lab, BASE, {"a.py": "", "a.md": "[a](b.md)"})
    assert consistency.status == "passed" and "a.md:1" in consistency.notes[0]


async def test_source_without_a_parser_is_listed_only_when_nothing_else_is_wrong(lab):
    change = {"a.vue": "", "b.sql": "select {{ a }}", "c.html": "", "d.py": ""}
    parse, _ = await read(lab, BASE, change)
    assert (parse.status, parse.unparsed) == ("not_checked", ["a.vue", "b.sql"])
    parse, _ = await read(lab, BASE, change | {"d.py": "("})
    assert (parse.status, parse.unparsed) == ("failed", [])
