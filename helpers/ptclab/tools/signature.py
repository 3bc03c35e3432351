"""These names are in functions.py and values.py."""

from .functions import AppUser, innermost
from .values import Origin

__all__ = ["AppUser", "Origin", "innermost"]
