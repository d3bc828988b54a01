"""Slack: what comes in (commands, messages, clicks) and what goes out (cards)."""
