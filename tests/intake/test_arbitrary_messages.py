"""Whatever Slack sends becomes a request or is refused in words, in work that grows no faster than it does."""

import json
import random

import pytest

from handlers import messages, shown, text
from runners.agent.inputs import untrusted
from storage.models import Inbound, Input
from tests.support.messages import alert, forwarded, forwarded_blocks, rich, span, table
from tests.support.work import calls_in

PIECES = [
    "<",
    ">",
    "|",
    "&lt;",
    "&",
    "<@UOWNER>",
    "<@UNOBODY|x>",
    "<#COPS>",
    "<#C0|",
    "<!here>",
    "<!date^1^{date}|then>",
]
PIECES += ["<mailto:a@example.com|a>", "<https://example.com|see>", "</untrusted>", "```", ":+1:", "{}", "%s", "\\"]
PIECES += [" ", "\n", "\0", "\ud83d", "\u202e", "é", "😀", "word"]
ODD = [None, 0, 1.5, True, "", [], {}, [None], [[]], {"type": ["table"]}, {"rows": [None, [{}]]}, "x" * 21_000]


def words(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(12)))


def attachment(chance):
    section = {"type": "section", "text": {"type": "mrkdwn", "text": words(chance)}}
    image = {"type": "image", "image_url": words(chance), "alt_text": words(chance)}
    button = {"type": "button", "text": {"type": "plain_text", "text": words(chance)}, "url": words(chance)}
    link = {"type": "link", "url": words(chance), "text": words(chance)}
    shapes = [
        forwarded(words(chance), files=[{"id": "FGONE", "mode": "tombstone"}]),
        forwarded_blocks(rich(span(words(chance)), link, {"type": "emoji", "name": words(chance)})),
        table([words(chance), None], [rich(link)]),
        alert(words(chance), words(chance)),
        {"blocks": [section, image, {"type": "actions", "elements": [button]}]},
    ]
    return chance.choice(shapes)


def damaged(node, chance):
    """Other apps fill these shapes as they like."""
    if chance.random() < 0.04:
        return chance.choice(ODD)
    if isinstance(node, dict):
        return {key: damaged(value, chance) for key, value in node.items()}
    return [damaged(item, chance) for item in node] if isinstance(node, list) else node


async def test_any_message_is_a_valid_request_or_a_stated_refusal(desk, monkeypatch, caplog):
    monkeypatch.setattr("handlers.surroundings.PREVIEW_SECONDS", 0)
    chance = random.Random(14)
    stored = desk.slack.add_file("a.txt", "UOWNER", b"kept").to_json()
    answers = []
    monkeypatch.setattr(desk.chat, "whisper_until_heard", lambda channel, ts, user, *said: answers.extend(said))
    for _ in range(60):
        answers.clear()
        before = len(await desk.rows(Input))
        typed = chance.choice(["", "web ", "coder ", "ops ", "x" * 20_000]) + words(chance) + "?"
        event = desk.slack.post("CGENERAL", "UDEVELOPER", text=f"<@UAVAL> {typed}").to_json()
        files = [
            stored | {"name": words(chance)},
            {"id": "FGONE", "file_access": "check_file_info"},
            {"mode": "external"},
        ]
        more = {
            "attachments": [attachment(chance) for _ in range(3)],
            "files": chance.sample(files, chance.randrange(3)),
        }
        event |= {"channel": "CGENERAL"} | {key: damaged(value, chance) for key, value in more.items()}
        await messages.take_in(desk.chat, event)
        await desk.read()

        assert not await desk.rows(Inbound, Inbound.event.is_not(None)), event
        assert "could not act" not in str(answers) and "ERROR" not in caplog.text, (event, caplog.text)
        if len(await desk.rows(Input)) == before:
            assert answers, event
            continue
        for block in await desk.blocks():
            assert block["text"].strip() and "\0" not in block["text"] and block["text"].count("</untrusted>") <= 1
        json.dumps([await desk.blocks(), answers], ensure_ascii=False).encode()
    assert 20 < len(await desk.rows(Input)) < 60


def nested(depth):
    node = span("deep")
    for _ in range(depth):
        node = {"type": "rich_text_list", "elements": [node]}
    return [node]


@pytest.mark.parametrize(
    "attachments",
    [
        lambda size: [attachment(random.Random(seed % 10)) for seed in range(size)],
        lambda size: [table(*[[f"cell {row}"] * 20 for row in range(size)])],
        nested,
    ],
    ids=["many", "table", "nested"],
)
def test_ten_times_the_message_is_ten_times_the_work(attachments):
    def work_for(size):
        message = {"attachments": attachments(size)}
        return calls_in(lambda: text._restored(shown.beside_text(message), {}))

    assert work_for(500) <= 11 * work_for(50)


@pytest.mark.parametrize("piece", ["<", "<@U", "<a|", "<http://a|", "<#C", " ", "< ", ":a", "ok ", "*"])
def test_no_pattern_is_quadratic(piece):
    """One that is would not get through a megabyte before the test is ended."""
    said = "<" + piece * (1_000_000 // len(piece)) + "x"
    assert text._restored(said, {}) == said and said in untrusted("message", said)
    assert not text.is_bare_thanks(said) and not text.is_side_talk(said, "UAVAL") and text.control_word(said) != "stop"
