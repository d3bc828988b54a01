"""The work and the rules for it. Nothing in here knows Slack."""
