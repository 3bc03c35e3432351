"""The checks are in checks.py."""

from .checks import Check

__all__ = ["Check"]
