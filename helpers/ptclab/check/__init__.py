"""Find out, in a few small requests, whether the configured model can run the course."""

from .findings import Finding, Report
from .form import setup_form
from .steps import check

__all__ = ["Finding", "Report", "check", "setup_form"]
