"""The Web API for what the playground's workspace lacks: groups, other kinds of channel and the doctor's calls."""

from dataclasses import dataclass

from aiohttp import web

from bot.playground.slack import methods, model
from bot.playground.slack.errors import ApiError
from bot.playground.slack.methods import flag, page_of, required
from bot.playground.slack.model import BOT_USER_ID


@dataclass
class Channel(model.Channel):
    member: bool = True
    """Whether the bot is in it."""
    private: bool = False
    archived: bool = False
    shared: bool = False
    """With another organisation."""
    restricted: bool = False
    """Whether a workspace setting keeps the bot from posting in it."""
    without: tuple[str, ...] = ()
    """The people whose list of channels lacks it."""

    @property
    def kind(self):
        return "group" if self.private else super().kind

    def to_json(self):
        if self.user:
            return super().to_json()
        state = {"is_private": self.private, "is_archived": self.archived, "is_member": self.member}
        return super().to_json() | state | {"is_shared": self.shared, "is_ext_shared": self.shared}


class Methods(methods.Methods):
    def __init__(self, workspace, upload_faults):
        super().__init__(workspace)
        self.upload_faults = upload_faults
        self.table |= {
            "files.delete": (self.delete_file, "files:write"),
            "usergroups.users.list": (self.group_members, "usergroups:read"),
            "users.list": (self.list_users, "users:read"),
            "users.lookupByEmail": (self.user_by_email, "users:read.email"),
        }

    def list_users(self, arguments):
        people = self.workspace.people.values()
        return page_of("members", [person.to_json() for person in people if not person.is_outsider], arguments)

    def user_by_email(self, arguments):
        for person in self.workspace.people.values():
            if person.email == required(arguments, "email").lower() and not person.is_outsider:
                return {"user": person.to_json()}
        raise ApiError("users_not_found")

    def group_members(self, arguments):
        if (group := required(arguments, "usergroup")) not in self.workspace.groups:
            raise ApiError("no_such_subteam")
        return {"users": self.workspace.groups[group]}

    def delete_file(self, arguments):
        file = self.workspace.files.get(required(arguments, "file"))
        if file is None:
            raise ApiError("file_not_found")
        if file.user != BOT_USER_ID:
            raise ApiError("cant_delete_file")
        del self.workspace.files[file.id]
        return {}

    async def serve_upload(self, request):
        if self.upload_faults:
            return web.Response(status=self.upload_faults.popleft().error, text="Server error")
        return await super().serve_upload(request)

    def _message(self, channel, ts):
        message = super()._message(channel, ts)
        if message.subtype == "tombstone":
            raise ApiError("message_not_found")
        return message

    def _joined(self, arguments):
        """Of the bot, or of a person, whose private channels are told only if the bot is in them too."""
        user = arguments.get("user", BOT_USER_ID)
        return [
            channel
            for channel in super()._joined(arguments)
            if channel.member or (user != BOT_USER_ID and not channel.private)
            if user not in channel.without and not (channel.archived and flag(arguments, "exclude_archived"))
        ]

    def _visible(self, id):
        channel = super()._visible(id)
        if channel.private and not channel.member:
            raise ApiError("channel_not_found")
        return channel

    def _readable(self, arguments):
        channel = super()._readable(arguments)
        if not channel.member:
            raise ApiError("not_in_channel")
        return channel

    def _writable(self, id):
        channel = super()._writable(id)
        if channel.archived:
            raise ApiError("is_archived")
        if channel.restricted:
            raise ApiError("restricted_action")
        if not channel.member and "chat:write.public" not in self.workspace.manifest.scopes:
            raise ApiError("not_in_channel")
        return channel
