"""report.html: one offline page, with its charts as inline SVG."""

from bitfleet.simulator.report.page import write_report

__all__ = ["write_report"]
