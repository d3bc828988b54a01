"""The Web API's methods that Aval calls in the playground. Each takes the arguments and gives its answer's fields."""

import base64
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

from aiohttp import web

from bot.playground.slack.blocks import Json, accept_blocks, accept_view
from bot.playground.slack.content import UPDATE_TEXT, accept_content, accept_metadata
from bot.playground.slack.errors import ApiError, Violation
from bot.playground.slack.model import APP_ID, BOT_ID, BOT_USER_ID, TEAM_ID, Channel, File, Message, View
from bot.playground.slack.people import Person
from bot.playground.slack.workspace import Workspace

SNIPPET_SIZE = 1024 * 1024


class Methods:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._uploads: dict[str, tuple[File, int]] = {}
        self._uploaded: set[str] = set()
        self.table: dict[str, tuple[Callable[[Json], Json], str | None]] = {
            "apps.connections.open": (lambda _: {"url": workspace.delivery.socket_url()}, None),
            "auth.test": (self.auth_test, None),
            "chat.postEphemeral": (self.post_ephemeral, "chat:write"),
            "chat.postMessage": (self.post_message, "chat:write"),
            "chat.update": (self.update, "chat:write"),
            "conversations.history": (self.history, None),
            "conversations.info": (self.channel_info, None),
            "conversations.replies": (self.replies, None),
            "files.completeUploadExternal": (self.complete_upload, "files:write"),
            "files.getUploadURLExternal": (self.begin_upload, "files:write"),
            "files.info": (self.file_info, "files:read"),
            "reactions.add": (self.react, "reactions:write"),
            "users.conversations": (self.joined_channels, None),
            "users.info": (self.user_info, "users:read"),
            "views.open": (self.open_view, None),
            "views.publish": (self.publish_view, None),
            "views.update": (self.update_view, None),
        }

    def call(self, name: str, arguments: Json) -> Json:
        if name not in self.table:
            raise Violation("unknown_method", name)
        method, scope = self.table[name]
        if scope:
            self._require(scope)
        return method(arguments)

    def _content(self, arguments: Json) -> Json:
        content = accept_content(arguments)
        for file_id in (block["slack_file"]["id"] for block in content["blocks"] if block["type"] == "image"):
            file = self.workspace.files.get(file_id)
            if not file or file_id in self._uploaded or not file.mimetype.startswith("image/"):
                raise Violation("invalid_blocks", f"{file_id} is no picture whose upload is complete")
        return content

    def auth_test(self, _: Json) -> Json:
        user = {"user": self.workspace.manifest.name.lower(), "user_id": BOT_USER_ID, "bot_id": BOT_ID}
        team = {"url": f"{self.workspace.url}/", "team": "Playground", "team_id": TEAM_ID}
        return {**user, **team, "is_enterprise_install": False}

    def post_message(self, arguments: Json) -> Json:
        content = self._content(arguments) | {"metadata": accept_metadata(arguments.get("metadata"))}
        message = self._post(self._writable(required(arguments, "channel")), arguments, content)
        return {"channel": message.channel, "ts": message.ts, "message": message.to_json()}

    def post_ephemeral(self, arguments: Json) -> Json:
        content = self._content(arguments)
        channel, person = self._writable(required(arguments, "channel")), self._person(required(arguments, "user"))
        if channel.user not in (None, person.id):
            raise ApiError("user_not_in_channel")
        parent = self.workspace.find(channel.id, arguments.get("thread_ts"))
        if parent and len(self._public_thread(parent)) == 1:  # Slack takes it, and shows it only among replies
            return {"message_ts": self.workspace.timestamp()}
        return {"message_ts": self._post(channel, arguments, content | {"visible_to": person.id}).ts}

    def update(self, arguments: Json) -> Json:
        content = self._content(arguments)
        if len(content["text"]) > UPDATE_TEXT:
            raise Violation("msg_too_long", f"text has {len(content['text'])} characters; the limit is {UPDATE_TEXT}")
        message = self._message(self._writable(required(arguments, "channel")), required(arguments, "ts"))
        if message.user != BOT_USER_ID:
            raise ApiError("cant_update_message")
        was, becomes = ({block["type"] for block in blocks} for blocks in (message.blocks, content["blocks"]))
        if was == {"rich_text"} and becomes and "rich_text" not in becomes:
            raise Violation("block_mismatch", "rich text cannot be replaced by blocks without any")
        metadata = accept_metadata(arguments.get("metadata")) or message.metadata
        self.workspace.revise(message, metadata=metadata, **content)
        return {"channel": message.channel, "ts": message.ts, "text": message.text, "message": message.to_json()}

    def react(self, arguments: Json) -> Json:
        message = self._message(self._visible(required(arguments, "channel")), required(arguments, "timestamp"))
        name = required(arguments, "name")
        if name in message.reactions:
            raise ApiError("already_reacted")
        message.reactions = [*message.reactions, name]
        self.workspace.changed()
        return {}

    def channel_info(self, arguments: Json) -> Json:
        channel = self._visible(required(arguments, "channel"))
        self._require(channel.scope("read"))
        return {"channel": channel.to_json()}

    def joined_channels(self, arguments: Json) -> Json:
        return page_of("channels", [each.to_json() for each in self._joined(arguments)], arguments)

    def history(self, arguments: Json) -> Json:
        channel = self._readable(arguments)
        roots = [each for each in self.workspace.messages if each.channel == channel.id and not each.thread_ts]
        return page_of("messages", self._listed(_between(roots[::-1], arguments), arguments), arguments)

    def replies(self, arguments: Json) -> Json:
        message = self.workspace.find(self._readable(arguments).id, required(arguments, "ts"))
        if message is None or message.visible_to:
            raise ApiError("thread_not_found")
        # The message asked for comes first whatever the range. Asked for a reply, Slack returns only that.
        first, *rest = [message] if message.thread_ts else self.workspace.thread(message)
        return page_of("messages", self._listed([first, *_between(rest, arguments)], arguments), arguments)

    def user_info(self, arguments: Json) -> Json:
        if arguments.get("user") == BOT_USER_ID:
            name = self.workspace.manifest.name
            bot = {"id": BOT_USER_ID, "team_id": TEAM_ID, "name": name.lower(), "real_name": name, "is_bot": True}
            profile = {"display_name": "", "real_name": name, "api_app_id": APP_ID}
            return {"user": {**bot, "deleted": False, "profile": profile}}
        return {"user": self._person(required(arguments, "user")).to_json()}

    def open_view(self, arguments: Json) -> Json:
        view = accept_view(arguments.get("view"), "modal")
        person = self.workspace.handles.exchange(required(arguments, "trigger_id"))
        return {"view": person.open_modal(view).to_json()}

    def update_view(self, arguments: Json) -> Json:
        for person in self.workspace.people.values():
            for view in filter(None, (person.form, person.home)):
                if view.id == arguments.get("view_id"):
                    return self._redraw(view, arguments)
        raise ApiError("not_found")

    def publish_view(self, arguments: Json) -> Json:
        if not self.workspace.manifest.has_home:
            raise Violation("not_enabled", "the manifest does not set home_tab_enabled")
        person = self._person(required(arguments, "user_id"))
        person.home = person.home or self.workspace.new_view(accept_view(arguments.get("view"), "home"))
        return self._redraw(person.home, arguments)

    def begin_upload(self, arguments: Json) -> Json:
        length = _number(arguments, "length", 0)
        if length < 1:
            raise Violation("invalid_arguments", "length must be at least 1")
        if arguments.get("snippet_type") and length > SNIPPET_SIZE:
            raise Violation("snippet_too_large")
        file = self.workspace.add_file(required(arguments, "filename"), BOT_USER_ID)
        file.snippet_type = arguments.get("snippet_type")
        self._uploads[key := secrets.token_urlsafe()] = (file, int(length))
        return {"file_id": file.id, "upload_url": f"{self.workspace.url}/upload/{key}"}

    async def serve_upload(self, request: web.Request) -> web.Response:
        if request.match_info["key"] not in self._uploads:
            raise web.HTTPNotFound
        file, length = self._uploads.pop(request.match_info["key"])
        content = await request.read()
        if len(content) != length:
            problem = f"announced {length} bytes and sent {len(content)}"
            self.workspace.reject("upload", {"filename": file.name}, Violation("length_mismatch", problem))
            raise web.HTTPBadRequest(text=problem)
        file.content = content
        self._uploaded.add(file.id)
        return web.Response(text=f"OK - {length}")

    def complete_upload(self, arguments: Json) -> Json:
        entries = arguments.get("files")
        if not entries or not isinstance(entries, list):
            raise Violation("invalid_arguments", "files must be a JSON array")
        if any(entry.get("id") not in self._uploaded for entry in entries):
            raise ApiError("file_not_found")
        channel = self._writable(arguments["channel_id"]) if arguments.get("channel_id") else None
        content = {"text": arguments.get("initial_comment", ""), "blocks": accept_blocks(arguments.get("blocks", []))}
        files = [self.workspace.files[entry["id"]] for entry in entries]
        for file, entry in zip(files, entries, strict=True):
            file.title = entry.get("title") or file.name
            self._uploaded.discard(file.id)
        if channel:
            share = content | {"files": files, "subtype": "file_share"}
            self.workspace.share_later(partial(self._post, channel, arguments, share))
        return {"files": [file.to_json() for file in files]}

    def file_info(self, arguments: Json) -> Json:
        file = self.workspace.files.get(required(arguments, "file"))
        if file is None:
            raise ApiError("file_not_found")
        shares: dict[str, Json] = {}
        for message in self.workspace.messages:
            if file in message.files:
                audience = "public" if self.workspace.channels[message.channel].kind == "channel" else "private"
                share = {"ts": message.ts} | ({"thread_ts": message.thread_ts} if message.thread_ts else {})
                shares.setdefault(audience, {})[message.channel] = [share]
        return {"file": {**file.to_json(), "shares": shares}}

    def _joined(self, arguments: Json) -> list[Channel]:
        kinds = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}
        wanted = [kinds.get(name.strip()) for name in arguments.get("types", "public_channel").split(",")]
        if None in wanted:
            raise Violation("invalid_types")
        for kind in wanted:
            self._require(f"{kind}:read" if kind in ("im", "mpim") else f"{kind}s:read")
        return [channel for channel in self.workspace.channels.values() if channel.kind in wanted]

    def _public_thread(self, message: Message) -> list[Message]:
        return [each for each in self.workspace.thread(message) if not each.visible_to]

    def _post(self, channel: Channel, arguments: Json, fields: Json) -> Message:
        thread_ts = arguments.get("thread_ts")
        message = self.workspace.post(channel.id, BOT_USER_ID, bot_id=BOT_ID, thread_ts=thread_ts, **fields)
        self.workspace.announce(message)
        return message

    def _redraw(self, view: View, arguments: Json) -> Json:
        accepted = accept_view(arguments.get("view"), view.view["type"])
        if arguments.get("hash") not in (None, view.hash):
            raise ApiError("hash_conflict")
        view.update(accepted)
        self.workspace.changed()
        return {"view": view.to_json()}

    def _listed(self, messages: list[Message], arguments: Json) -> list[Json]:
        listed = []
        for message in (message for message in messages if not message.visible_to):
            entry = message.to_json(with_metadata=flag(arguments, "include_all_metadata"))
            thread = self._public_thread(message)
            if not message.thread_ts and len(thread) > 1:
                entry |= {"thread_ts": message.ts, "reply_count": len(thread) - 1, "latest_reply": thread[-1].ts}
                entry["reply_users"] = list(dict.fromkeys(each.user for each in thread[1:]))[:5]
            author = self.workspace.people.get(message.user)
            listed.append(entry | {"team": author.team_id if author else TEAM_ID})
        return listed

    def _require(self, scope: str) -> None:
        if scope not in self.workspace.manifest.scopes:
            raise Violation("missing_scope", scope)

    def _person(self, id: str) -> Person:
        if id not in self.workspace.people:
            raise ApiError("user_not_found")
        return self.workspace.people[id]

    def _visible(self, id: str) -> Channel:
        channel = self.workspace.channels.get(id)
        if channel is None:
            raise ApiError("channel_not_found")
        return channel

    def _readable(self, arguments: Json) -> Channel:
        channel = self._visible(required(arguments, "channel"))
        self._require(channel.scope("history"))
        return channel

    def _writable(self, id: str) -> Channel:
        person = self.workspace.people.get(id)
        return self._visible(person.dm if person else id)

    def _message(self, channel: Channel, ts: str) -> Message:
        message = self.workspace.find(channel.id, ts)
        if message is None or message.visible_to:
            raise ApiError("message_not_found")
        return message


def required(arguments: Json, name: str) -> str:
    value = arguments.get(name)
    if not value or not isinstance(value, str):
        raise Violation("invalid_arguments", f"{name} must be a non-empty string")
    return value


def flag(arguments: Json, name: str) -> bool:
    return arguments.get(name) in (True, "1", "true")


def _number(arguments: Json, name: str, default: float) -> float:
    try:
        return float(arguments.get(name) or default)
    except ValueError:
        raise Violation("invalid_arguments", f"{name} must be a number") from None


def _between(messages: list[Message], arguments: Json) -> list[Message]:
    oldest, latest = _number(arguments, "oldest", 0), _number(arguments, "latest", float("inf"))
    ends = (oldest, latest) if flag(arguments, "inclusive") else ()
    return [message for message in messages if oldest < float(message.ts) < latest or float(message.ts) in ends]


def page_of(key: str, items: list[Any], arguments: Json) -> Json:
    try:
        start = int(base64.b64decode(arguments.get("cursor") or "MA==", validate=True))
    except ValueError:
        raise Violation("invalid_cursor") from None
    end = start + min(int(_number(arguments, "limit", 100)) or 100, 1000)
    cursor = base64.b64encode(str(end).encode()).decode() if end < len(items) else ""
    return {key: items[start:end], "has_more": bool(cursor), "response_metadata": {"next_cursor": cursor}}
