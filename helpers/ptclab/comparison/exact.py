"""The checks are in checks.py."""

from .checks import Equals, equals

__all__ = ["Equals", "equals"]
