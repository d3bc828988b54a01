"""manifest.yml keeps Slack's rules, and asks for exactly what the code uses."""

import ast
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import BaseModel, ConfigDict, Field
from slack_sdk.web.async_client import AsyncWebClient

from bot.manifest import MANIFEST
from handlers.chat import Chat
from handlers.intake import FEATURES
from runners.config.settings import Settings
from tests.support.services import services_for

ROOT = Path(__file__).parents[2]
WRITTEN = yaml.safe_load(MANIFEST.read_bytes())

# Aval works in public channels, private channels and direct messages, and Slack has a scope and an event for each.
READ = {"channels:read", "groups:read", "im:read"}
HISTORY = {"channels:history", "groups:history", "im:history"}
SUBSCRIPTIONS = {"message": {"message.channels", "message.groups", "message.im"}}
SCOPES = {
    # Web API methods, as slack-sdk names them
    "api_call": set(),  # which each of the others goes through
    "apps_connections_open": set(),
    "auth_test": set(),
    "chat_postEphemeral": {"chat:write"},
    "chat_postMessage": {"chat:write"},
    "chat_update": {"chat:write"},
    "conversations_history": HISTORY,
    "conversations_info": READ,
    "conversations_replies": HISTORY,
    "files_delete": {"files:write"},
    "files_info": {"files:read"},
    "files_completeUploadExternal": {"files:write"},
    "files_getUploadURLExternal": {"files:write"},
    "reactions_add": {"reactions:write"},
    "usergroups_users_list": {"usergroups:read"},
    "users_conversations": READ,
    "users_info": {"users:read"},
    "users_list": {"users:read"},
    "users_lookupByEmail": {"users:read.email"},
    "views_open": set(),
    "views_publish": set(),
    "views_update": set(),
    # Events
    "app_home_opened": set(),
    "app_mention": {"app_mentions:read"},
    "message": HISTORY,
    # What else is used
    "a command": {"commands"},
    "url_private": {"files:read"},
}


def text(longest, pattern=None):
    return Annotated[str, Field(min_length=1, max_length=longest, pattern=pattern)]


class Rules(BaseModel):
    """The part of version 1 of Slack's manifest schema that Aval uses. Slack refuses an unknown key."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Display(Rules):
    name: text(35)
    description: text(140)
    background_color: text(7, r"^#([0-9a-fA-F]{3}){1,2}$")


class BotUser(Rules):
    display_name: text(80)
    always_online: bool


class Home(Rules):
    home_tab_enabled: bool
    messages_tab_enabled: bool
    messages_tab_read_only_enabled: bool


class Command(Rules):
    command: text(32, r"^/\S+$")
    description: text(2000)
    usage_hint: text(1000)
    should_escape: bool


class Features(Rules):
    bot_user: BotUser
    app_home: Home
    slash_commands: Annotated[list[Command], Field(min_length=1, max_length=50)]


class Scopes(Rules):
    bot: Annotated[list[text(50)], Field(max_length=255)]


class OAuth(Rules):
    scopes: Scopes


class Interactivity(Rules):
    is_enabled: bool


class Events(Rules):
    bot_events: Annotated[list[text(50)], Field(max_length=100)]


class AppSettings(Rules):
    socket_mode_enabled: bool
    interactivity: Interactivity
    event_subscriptions: Events
    org_deploy_enabled: bool
    token_rotation_enabled: bool


class Manifest(Rules):
    display_information: Display
    features: Features
    oauth_config: OAuth
    settings: AppSettings


class Listeners:
    """Takes Bolt's place, and notes what is listened for. Any other kind of listener needs a new line here."""

    def __init__(self):
        self.commands, self.events, self.interactions = set(), set(), set()
        self.command, self.event = self._noting(self.commands), self._noting(self.events)
        self.action = self.view = self._noting(self.interactions)
        services = services_for(Settings(teams={"shop": {}}), None)
        for feature in FEATURES:
            feature.register(self, Chat(services, None, {"user_id": "U1", "team_id": "T1"}))

    @staticmethod
    def _noting(names):
        def note(name):
            names.add(name)
            return lambda listener: listener

        return note


def used_in_the_source():
    files = [file for package in ("bot", "handlers") for file in (ROOT / package).rglob("*.py")]
    trees = [ast.parse(file.read_bytes()) for file in files if not file.is_relative_to(ROOT / "bot/playground")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    methods = {name for name in dir(AsyncWebClient) if name[0] != "_" and callable(getattr(AsyncWebClient, name))}
    calls = {node.attr for node in nodes if isinstance(node, ast.Attribute)} & methods
    return calls | {node.value for node in nodes if isinstance(node, ast.Constant)} & {"url_private"}


def test_it_keeps_slacks_rules():
    manifest = Manifest.model_validate(WRITTEN)
    assert manifest.settings.socket_mode_enabled, "or each command and event needs an address"
    assert not manifest.settings.token_rotation_enabled, "Aval never refreshes its token"


def test_its_commands_are_those_that_are_listened_for():
    commands = WRITTEN["features"]["slash_commands"]
    assert sorted(each["command"] for each in commands) == sorted(Listeners().commands)
    assert all(each["should_escape"] for each in commands), "or a mention arrives without its id"


def test_its_events_are_those_that_are_listened_for():
    listeners, settings = Listeners(), WRITTEN["settings"]
    wanted = [name for event in listeners.events for name in SUBSCRIPTIONS.get(event, {event})]
    assert sorted(settings["event_subscriptions"]["bot_events"]) == sorted(wanted)
    assert settings["interactivity"]["is_enabled"] == bool(listeners.interactions)
    assert WRITTEN["features"]["app_home"] == {
        "home_tab_enabled": "app_home_opened" in wanted,
        "messages_tab_enabled": "message.im" in wanted,
        "messages_tab_read_only_enabled": False,
    }


def test_its_scopes_are_those_that_the_code_needs():
    used = {*used_in_the_source(), *Listeners().events, "a command"}
    assert used == SCOPES.keys(), "Look up its scopes in Slack's reference, and bring SCOPES up to date."
    assert sorted(WRITTEN["oauth_config"]["scopes"]["bot"]) == sorted(set().union(*SCOPES.values()))
