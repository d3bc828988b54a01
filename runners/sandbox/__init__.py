"""Locked-down Docker containers and their images."""
