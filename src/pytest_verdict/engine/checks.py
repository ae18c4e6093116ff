# moved
from pytest_verdict.engine.rows import CHECKS as CHECKS
