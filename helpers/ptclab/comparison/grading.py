"""The checks are in checks.py."""

from .checks import mentions

__all__ = ["mentions"]
