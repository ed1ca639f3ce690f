"""A tuned model's results for people: in sentences, and as one self-contained HTML page."""

from mercer.report.page import write_report
from mercer.report.study import Study

__all__ = ["Study", "write_report"]
