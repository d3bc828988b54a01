"""Short ways to write Block Kit."""


def plain(text):
    return {"type": "plain_text", "text": text}


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


def section(text, **rest):
    return {"type": "section", "text": mrkdwn(text), **rest}


def button(label, **rest):
    return {"type": "button", "text": plain(label), "action_id": label.lower(), **rest}


def menu(kind, action_id, *labels, **rest):
    options = [{"text": plain(label), "value": label.lower()} for label in labels]
    return {"type": kind, "action_id": action_id, "options": options, **rest}


def actions(*elements):
    return {"type": "actions", "elements": list(elements)}


def rich(*spans, kind="rich_text_section"):
    return {"type": "rich_text", "elements": [{"type": kind, "elements": list(spans)}]}


def field(label, element=None, **rest):
    element = element or {"type": "plain_text_input", "action_id": "text"}
    return {"type": "input", "block_id": label.lower(), "label": plain(label), "element": element, **rest}


def modal(*blocks, title="Form"):
    return {
        "type": "modal",
        "callback_id": "form",
        "title": plain(title),
        "submit": plain("Go"),
        "blocks": list(blocks),
    }
