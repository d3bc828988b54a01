"""The one model loop, which the coder and the copilot share."""
