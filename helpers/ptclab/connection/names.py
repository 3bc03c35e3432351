"""Moved to `variables`."""

from .variables import SettingsError

__all__ = ["SettingsError"]
