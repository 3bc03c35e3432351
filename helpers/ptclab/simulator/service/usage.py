from ..tokens import count

__all__ = ["count"]
