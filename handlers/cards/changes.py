"""What a person is told of a change before approving it: its diff, and its rollback."""

from handlers.cards import blocks as b
from runners.wording import counted, first_few
from storage.models import Json, Thread

LEVEL_LIGHTS = {"read": "⚪", "safe": "🟢", "risky": "🟠", "destructive": "🔴", "blocked": "⛔"}
NEED_A_RELOAD = ("sshd", "the firewall", "the network")


def shown(text: str, edit: Json | None) -> str:
    """A command, or an edit with its diff."""
    if not edit:
        return b.visible(text)
    link = f"  (where {edit['named']} leads)" if edit["named"] != edit["path"] else ""
    if not edit["before"] and not edit["restores"]:
        mode = f"{edit['owner'][2]:04o}" if edit["owner"] else "0644 at most"
        link += f"  ({'owned by root, ' if edit['sudo'] else ''}mode {mode})"
    return b.visible(f"{text}{link}\n{edit['diff'] or 'No line differs.'}")


def warnings_on(edit: Json | None, guard: Json | None) -> list[str]:
    warnings = [f"🔑 It changes {guard['access']}."] if guard and guard["access"] else []
    if edit and edit["wish"].get("attachment"):
        warnings.append(b.visible(f"📎 It places the attachment {edit['wish']['attachment']}."))
    if not edit or not (earlier := edit["wish"]["earlier"]):
        return warnings
    if edit["before"] not in (earlier["left"], edit["after"]):
        warnings.append("⚠️ The file was changed after Aval's edit. This overwrites that change too.")
    if edit["owner"] and edit["found_owner"] and edit["owner"] != edit["found_owner"]:
        warnings.append(f"⚠️ Its owner and mode go from {_owner(edit['found_owner'])} back to {_owner(edit['owner'])}.")
    return warnings


def rollback_of(guards: list[Json]) -> str:
    """For all the commands under one rollback."""
    terms = guards[0]
    changes = [guard for guard in guards if guard["access"]]
    uncovered = [guard["access"] for guard in changes if not guard["is_in_files"] and not terms["command"]]
    files = dict.fromkeys(file.replace("/./", "/") for guard in guards for file in guard["files"])
    lines = []
    if uncovered:
        lines.append(
            f"⚠️ No rollback can be armed for a command's change to {uncovered[0]}, since there is no undo command. "
            "Aval logs in anew afterwards, but may stay locked out."
        )
    actions = [f"restores {first_few(files, 20)}"] if files else []
    actions += [f"runs: {terms['command']}"] if terms["command"] else []
    if actions:
        unless = f"Unless a new login works within {duration(terms['seconds'])}"
        early = ", or if the plan ends early" if len(guards) > 1 else ""
        lines.append(f"🛟 {unless}{early}, the server rolls back by itself. It {', then '.join(actions)}")
    if changes and changes[-1]["is_in_files"] and any(way in changes[-1]["access"] for way in NEED_A_RELOAD):
        lines.append("⚠️ No reload follows here, so the file may take effect only after the rollback has ended.")
    return b.visible("\n".join(lines))


def place_of(thread: Thread) -> str:
    """In mrkdwn."""
    return "this direct message" if thread.is_direct else f"<#{thread.channel}>"


def origin_of(edits: list[Json | None], thread: Thread) -> str:
    """In mrkdwn. Empty unless one of them places an attachment."""
    is_attached = any(edit and edit["wish"].get("attachment") for edit in edits)
    return f"The attachment is from {place_of(thread)}" if is_attached else ""


def duration(seconds: int) -> str:
    return counted(seconds // 60, "minute") if seconds % 60 == 0 else counted(seconds, "second")


def _owner(owner: list[int]) -> str:
    user, group, mode = owner
    return f"{user}:{group} {mode:04o}"
