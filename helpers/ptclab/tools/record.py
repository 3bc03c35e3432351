"""These names are in tool.py."""

from .tool import MODES, AnyTool, Mode, Tool

__all__ = ["MODES", "AnyTool", "Mode", "Tool"]
