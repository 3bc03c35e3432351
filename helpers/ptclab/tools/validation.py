"""This name is in arguments.py."""

from .arguments import read_arguments

__all__ = ["read_arguments"]
