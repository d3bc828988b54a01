"""A person at Slack's client: typing, clicking and filling in modals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bot.playground.slack import markup
from bot.playground.slack.blocks import Json, accept_view, controls
from bot.playground.slack.delivery import NoAck
from bot.playground.slack.errors import Impossible, Violation
from bot.playground.slack.handles import Origin
from bot.playground.slack.model import APP_ID, SLACKBOT, TEAM_ID, Channel, Message, Value, View, state_of

if TYPE_CHECKING:
    from bot.playground.slack.workspace import Workspace

LONGEST_ENTRY = 3000
NO_FIELD = ""
"""The key of an error that belongs to a whole modal."""


@dataclass(eq=False)
class Person:
    workspace: "Workspace" = field(repr=False)
    id: str
    name: str
    team_id: str = TEAM_ID
    form: View | None = field(default=None, repr=False)
    """The open modal."""
    home: View | None = field(default=None, repr=False)

    @property
    def dm(self) -> str:
        return f"D{self.id[1:]}"

    @property
    def handle(self) -> str:
        return self.name.lower().replace(" ", ".")

    @property
    def email(self) -> str:
        return f"{self.handle}@example.com"

    @property
    def is_outsider(self) -> bool:
        return self.team_id != TEAM_ID

    def sees(self, message: Message) -> bool:
        channel = self.workspace.channels[message.channel]
        return message.visible_to in (None, self.id) and channel.user in (None, self.id)

    def to_json(self) -> Json:
        """As in Slack, `is_stranger` does not give away an outsider who shares a channel: `team_id` does."""
        has_email = "users:read.email" in self.workspace.manifest.scopes and not self.is_outsider
        email = {"email": self.email} if has_email else {}
        return {
            "id": self.id,
            "team_id": self.team_id,
            "name": self.handle,
            "real_name": self.name,
            "deleted": False,
            "is_bot": False,
            "is_restricted": False,
            "is_ultra_restricted": False,
            "profile": {"display_name": self.name, "real_name": self.name, **email},
        }

    async def say(self, text: str, channel: str, thread: Message | None, files: Mapping[str, bytes]) -> None:
        """Send a message, and wait for the first attempt to deliver it. A `thread` decides the channel."""
        if not (text.strip() or files):
            raise Impossible("There is nothing to send.")
        await self.workspace.announce(self._write(text, channel, thread, files))

    async def command(self, line: str, channel: str) -> None:
        """Run a slash command, and wait for its ack."""
        name, text = [*line.split(maxsplit=1), "", ""][:2]
        declared = self.workspace.manifest.commands.get(name)
        if declared is None:
            raise Impossible(f"{name} is not a command. Try {', '.join(self.workspace.manifest.commands)}.")
        if self.is_outsider:
            raise Impossible("People from another organisation cannot use this workspace's commands.")
        place, origin = self._channel(channel), Origin(self.id, channel)
        payload = {
            "command": name,
            "text": markup.mark_up(text, self.workspace.names) if declared.get("should_escape") else text,
            "team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "channel_id": place.id,
            "channel_name": "directmessage" if place.user else place.name,
            "user_id": self.id,
            "user_name": self.handle,
            "is_enterprise_install": "false",
            "trigger_id": self.workspace.handles.trigger_id(self),
            "response_url": self.workspace.handles.response_url(origin),
        }
        try:
            if ack := await self.workspace.delivery.request("slash_commands", payload):
                self.workspace.handles.respond(origin, ack)
        except NoAck:
            self._notice(channel, f"{name} failed because the app did not respond.")
        except Violation as violation:
            self.workspace.reject("ack", ack, violation)
            self._notice(channel, f"{name} failed with the error {violation.code}.")

    async def act(self, surface: Message | View, block: Json, element: Json, value: Value) -> None:
        """Use one control, and wait for the ack."""
        if isinstance(surface, View):
            surface.entered[block["block_id"], element["action_id"]] = value
        if block["type"] == "input" and not block.get("dispatch_action"):
            return
        ids = {"block_id": block["block_id"], "action_id": element["action_id"]}
        action = {**state_of(element, value), **ids, "action_ts": self.workspace.timestamp()}
        try:
            await self._interact("block_actions", actions=[action], **self._container(surface))
        except NoAck:
            if isinstance(surface, Message):
                self._notice(surface.channel, "The app did not respond to that click.", surface.thread_ts)

    async def send_modal(self, modal: View) -> dict[str, str]:
        """Submit a modal as it is filled in. Returns the errors by block id."""
        if "submit" not in modal.view:
            raise Impossible("This modal has nothing to submit.")
        if errors := _incomplete(modal):
            return errors
        try:
            ack = await self._interact("view_submission", view=modal.to_json(), response_urls=[])
            return self._after_submission(modal, ack)
        except Violation as violation:
            self.workspace.reject("ack", ack, violation)
            return {NO_FIELD: f"The app's answer was refused: {violation.code}."}
        except NoAck:
            return {NO_FIELD: "The app did not respond. Try again."}

    async def close_modal(self) -> None:
        self.form = None
        self.workspace.changed()

    async def open_home(self) -> None:
        if "app_home_opened" in self.workspace.manifest.events:
            event = {"type": "app_home_opened", "user": self.id, "channel": self.dm, "tab": "home"}
            await self.workspace.delivery.publish(event | {"event_ts": self.workspace.timestamp()})

    def open_modal(self, view: Json) -> View:
        self.form = self.workspace.new_view(view)
        self.workspace.changed()
        return self.form

    def _write(self, text: str, channel: str, thread: Message | None, files: Mapping[str, bytes]) -> Message:
        return self.workspace.post(
            self._channel(thread.channel if thread else channel).id,
            self.id,
            text=markup.mark_up(text, self.workspace.names),
            thread_ts=thread.root_ts if thread else None,
            files=[self.workspace.add_file(name, self.id, content) for name, content in files.items()],
            subtype="file_share" if files else None,
        )

    def _after_submission(self, modal: View, ack: Json) -> dict[str, str]:
        match ack.get("response_action"):
            case "errors":
                errors = dict(ack.get("errors") or {})
                inputs = {block["block_id"] for block in modal.blocks if block["type"] == "input"}
                if not errors or errors.keys() - inputs:
                    raise Violation("invalid_errors", "errors must be keyed by the ids of input blocks")
                return errors
            case "update":
                modal.update(accept_view(ack.get("view"), "modal"))
            case None:
                if self.form is modal:
                    self.form = None
            case other:
                raise Violation("invalid_response_action", str(other))
        self.workspace.changed()
        return {}

    async def _interact(self, kind: str, **details: object) -> Json:
        payload = {
            "type": kind,
            "api_app_id": APP_ID,
            "team": {"id": TEAM_ID, "domain": "playground"},
            "user": {"id": self.id, "username": self.handle, "name": self.handle, "team_id": self.team_id},
            "enterprise": None,
            "is_enterprise_install": False,
            "trigger_id": self.workspace.handles.trigger_id(self),
        }
        return await self.workspace.delivery.request("interactive", payload | details)

    def _container(self, surface: Message | View) -> Json:
        if isinstance(surface, View):
            if surface not in (self.form, self.home):
                raise Impossible(f"{self.name} does not have that view open.")
            return {"container": {"type": "view", "view_id": surface.id}, "view": surface.to_json()}
        if not self.sees(surface):
            raise Impossible(f"{self.name} cannot see that message.")
        ephemeral = bool(surface.visible_to)
        container = {"type": "message", "message_ts": surface.ts, "channel_id": surface.channel}
        thread = {"thread_ts": surface.thread_ts} if surface.thread_ts else {}
        return {
            "container": {**container, **thread, "is_ephemeral": ephemeral},
            "channel": {"id": surface.channel, "name": self.workspace.channels[surface.channel].name},
            "state": {"values": {}},
            "response_url": self.workspace.handles.response_url(Origin(self.id, surface.channel, surface)),
            # Slack does not store ephemeral messages, so it cannot send them back.
            **({} if ephemeral else {"message": surface.to_json()}),
        }

    def _channel(self, id: str) -> Channel:
        channel = self.workspace.channels.get(id)
        if channel is None or channel.user not in (None, self.id):
            raise Impossible(f"{self.name} cannot write in {id}.")
        return channel

    def _notice(self, channel: str, text: str, thread_ts: str | None = None) -> None:
        self.workspace.post(channel, SLACKBOT, text=text, visible_to=self.id, thread_ts=thread_ts)


def _incomplete(modal: View) -> dict[str, str]:
    """The errors that Slack's client finds without asking the app."""
    errors = {}
    for block, element in controls(modal.blocks):
        value = modal.value(block, element)
        if block["type"] == "input" and not value and not block.get("optional"):
            errors[block["block_id"]] = "Please complete this required field."
        elif value and len(value) > LONGEST_ENTRY:
            errors[block["block_id"]] = f"Enter at most {LONGEST_ENTRY} characters."
    return errors
