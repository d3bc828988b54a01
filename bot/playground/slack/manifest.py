"""What the app's manifest entitles it to."""

from dataclasses import dataclass
from typing import Any, Self

import yaml

from bot.manifest import MANIFEST


@dataclass
class Manifest:
    name: str
    scopes: set[str]
    events: set[str]
    commands: dict[str, dict[str, Any]]
    has_home: bool

    @classmethod
    def load(cls) -> Self:
        document = yaml.safe_load(MANIFEST.read_text(encoding="utf-8"))
        features = document["features"]
        return cls(
            name=features["bot_user"]["display_name"],
            scopes=set(document["oauth_config"]["scopes"]["bot"]),
            events=set(document["settings"].get("event_subscriptions", {}).get("bot_events", [])),
            commands={command["command"]: command for command in features.get("slash_commands", [])},
            has_home=features.get("app_home", {}).get("home_tab_enabled", False),
        )
