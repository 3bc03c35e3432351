"""A local Responses endpoint. Programs really run; the model is scripted, or a real one."""

from .models.plans import DirectCall, Plan, Program, Say, Script, Search
from .models.real_model import RealModel
from .models.scripted import HABITS, VARIED, ScriptedModel
from .service.faults import FAULTS, Fault
from .service.service import Simulator
from .service.web import in_process, listen

__all__ = [
    "FAULTS",
    "HABITS",
    "VARIED",
    "DirectCall",
    "Fault",
    "Plan",
    "Program",
    "RealModel",
    "Say",
    "Script",
    "ScriptedModel",
    "Search",
    "Simulator",
    "in_process",
    "listen",
]
