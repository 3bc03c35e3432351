"""Moved to `settings`."""

from .settings import choose

__all__ = ["choose"]
