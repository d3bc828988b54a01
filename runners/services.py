"""What every runner works with. bot/wiring.py makes one of these."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from runners.config.settings import Settings
from runners.providers.model import Model
from runners.remote.orders import Connect
from runners.teams.masking import Masker
from runners.workspace.context import CheckContext
from runners.workspace.pool import Pools
from runners.workspace.sandbox import Sandbox
from storage.database import Database


@dataclass(frozen=True)
class Services:
    settings: Settings
    env: Mapping[str, str]
    """The process's environment over `.env`: where secrets come from."""
    db: Database
    masker: Masker
    model: Model
    connect: Connect
    sandbox: Sandbox

    @cached_property
    def pools(self) -> Pools:
        return Pools(self.settings.coders)

    @property
    def check_context(self) -> CheckContext:
        settings = self.settings
        return CheckContext(self.sandbox, self.masker, self.env, settings.data_dir, self.db, settings.own_secrets())
