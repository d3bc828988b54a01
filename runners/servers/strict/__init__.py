"""Makes a command fail when any part of it fails."""

from runners.servers.strict.checks import strict

__all__ = ["strict"]
