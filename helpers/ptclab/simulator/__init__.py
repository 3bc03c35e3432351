"""A local Responses endpoint. The protocol and the programs are real; the model is scripted."""

from .faults import FAULTS, HABITS, VARIED, Fault
from .plans import DirectCall, Plan, Program, Say, Script, Search
from .service import Simulator
from .web import in_process, listen

__all__ = [
    "FAULTS",
    "HABITS",
    "VARIED",
    "DirectCall",
    "Fault",
    "Plan",
    "Program",
    "Say",
    "Script",
    "Search",
    "Simulator",
    "in_process",
    "listen",
]
