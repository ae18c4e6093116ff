# moved
from pytest_verdict.analysis.explain import shown_case as shown_case
