"""The server copilot: how its commands are rated, approved and run."""
