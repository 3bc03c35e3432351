"""`grade(number, attempt)` marks an exercise. Importing each module registers its checks."""

from . import basics, comparing, javascript, operating
from .marking import grade

__all__ = ["basics", "comparing", "grade", "javascript", "operating"]
