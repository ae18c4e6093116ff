# moved
from pytest_verdict.core.validation import SuiteSource as SuiteSource
