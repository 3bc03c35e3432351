from .offline import fenced, run_program

__all__ = ["fenced", "run_program"]
