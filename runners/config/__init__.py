"""The types of everything in aval.toml."""
