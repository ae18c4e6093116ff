"""A run as one offline page.

Templates draw the figures. The cases travel as data, and the browser draws only those in view,
so a page of 10,000 opens about as fast as a page of ten.
"""

from pytest_verdict.reports.html.pages import render_html

__all__ = ["render_html"]
