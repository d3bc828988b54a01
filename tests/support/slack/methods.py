"""The Web API for what the playground's workspace lacks: groups, addresses, shared channels and the doctor's calls."""

from dataclasses import dataclass

from aiohttp import web

from bot.playground.slack import methods, model
from bot.playground.slack.errors import ApiError
from bot.playground.slack.methods import page_of, required
from bot.playground.slack.model import BOT_USER_ID


@dataclass
class Channel(model.Channel):
    shared: bool = False
    """With another organisation."""
    restricted: bool = False
    """Whether a workspace setting keeps the bot from posting in it."""
    without: tuple[str, ...] = ()
    """The people whose list of channels lacks it."""

    def to_json(self):
        fields = super().to_json()
        return fields if self.user else fields | {"is_shared": self.shared, "is_ext_shared": self.shared}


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

    def _channels(self, arguments):
        user = arguments.get("user", BOT_USER_ID)
        return [each for each in super()._channels(arguments) if user not in each.without]

    def _writable(self, id):
        channel = super()._writable(id)
        if channel.restricted:
            raise ApiError("restricted_action")
        return channel
