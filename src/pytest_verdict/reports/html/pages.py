# moved
from pytest_verdict.reports.html import CASE_SCRIPTS as CASE_SCRIPTS
from pytest_verdict.reports.html import asset as asset
from pytest_verdict.reports.html import case_detail as case_detail
from pytest_verdict.reports.html import collector_paused as collector_paused
from pytest_verdict.reports.html import gate_cells as gate_cells
from pytest_verdict.reports.html import render as render
from pytest_verdict.reports.html import render_html as render_html
from pytest_verdict.reports.html import render_page as render_page
from pytest_verdict.reports.html import score_cells as score_cells
from pytest_verdict.reports.html import summary as summary
