# moved
from pytest_verdict.web.dashboard import Site as Site
