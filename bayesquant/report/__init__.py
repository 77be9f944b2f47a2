"""One self-contained HTML page that explains an estimate to someone who is not a statistician."""

from bayesquant.report.page import write_report

__all__ = ["write_report"]
