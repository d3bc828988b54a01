"""A menu of any length, and the names that a request speaks of."""

import pytest

from bot.playground.slack.blocks import accept_blocks
from handlers import menus
from handlers.cards import blocks as b
from handlers.places import names_in
from runners.config.settings import Project, Server
from storage.models import Kind

DRAFT = "0123456789abcdef "


@pytest.mark.parametrize(("count", "length"), [(2, 4), (100, 19), (120, 4), (1000, 19), (1000, 60)])
def test_every_value_is_in_a_menu_that_slack_takes(count, length):
    names = [f"{number:04}".rjust(length, "ü") for number in range(count)]
    labels = {f"{'t' * length}/coder/{name}": name for name in names}
    default = list(labels)[-1]
    reached = set()
    unopened = [""]
    while unopened:
        opened = unopened.pop()
        options = menus.options(labels, DRAFT, opened, [default])
        accept_blocks([b.quote("x" * 3000), *b.actions(b.select("pick", "Choose", options))])
        assert len(options) <= b.MAX_OPTIONS and len({each["text"]["text"] for each in options}) == len(options)
        top, *values = (each["value"].removeprefix(DRAFT) for each in options)
        assert top == (f"0:{count}" if opened else default)
        unopened += filter(menus.is_range, values)
        reached |= {top, *values}
    assert reached >= labels.keys()


def test_ranges_count_as_people_do():
    labels = {f"web{number}": f"web{number}" for number in range(120)}
    assert [each["text"]["text"] for each in menus.options(labels)] == ["web0 to web83 ›", "web84 to web119 ›"]


def test_a_range_that_no_longer_exists_opens_the_whole_menu():
    assert [each["value"] for each in menus.options({"b": "B", "a": "a"}, opened="40:80")] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("restart nginx on web2", ["web2"]),
        ("is WEB2's disk full?", ["web2"]),
        ("on `web2`, and then on _db.eu_.", ["web2", "db.eu"]),
        ("copy it to deploy@web2.example.com:/srv", ["web2"]),
        ("web22, web2-old and the cobweb2", []),
        ("restart it on web-2", ["web2"]),
        ("reboot 10.0.0.2.", ["web2"]),
        ("is /var/www/web full? curl 127.0.0.1 fails", []),
        ("look in web2:/var/www, or at https://web/health", ["web", "web2"]),
    ],
)
def test_a_name_counts_as_a_whole_word(text, found):
    hosts = {"web": "127.0.0.1", "web2": "10.0.0.2", "db.eu": "10.0.0.3"}
    assert names_in(text, Kind.OPS, {name: Server.model_construct(host=host) for name, host in hosts.items()}) == found


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("fix the crash in app.py, `src/app/cart.ts` and docs/index.md.", []),
        ("fix app.py in docs", ["docs"]),
        ("see https://github.com/acme/app.git or docs.example.com", ["app", "docs"]),
        ("upgrade shop.js.", ["shop.js"]),
    ],
)
def test_a_file_names_no_project(text, found):
    assert names_in(text, Kind.CODER, dict.fromkeys(["app", "docs", "shop.js"], Project(repo="a.git"))) == found
