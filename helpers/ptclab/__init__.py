"""Learn and try programmatic tool calling in the Azure OpenAI Responses API."""

from .advice import recommend
from .client import connect
from .compare import Task, compare
from .estimates import Prices, Timing
from .grading import mentions
from .loop import resume, run
from .saved import Divergence, load, replay, save
from .settings import SettingsError
from .signature import AppUser
from .tools import definitions, tool
from .trace import Run, RunError, RunInterrupted

__all__ = [
    "AppUser",
    "Divergence",
    "Prices",
    "Run",
    "RunError",
    "RunInterrupted",
    "SettingsError",
    "Task",
    "Timing",
    "compare",
    "connect",
    "definitions",
    "load",
    "mentions",
    "recommend",
    "replay",
    "resume",
    "run",
    "save",
    "tool",
]
