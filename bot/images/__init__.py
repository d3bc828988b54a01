"""The container images that Aval ships, and how they are built."""

from bot.images.building import IMAGES, ImageName, build

__all__ = ["IMAGES", "ImageName", "build"]
