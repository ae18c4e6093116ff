# moved
from pytest_verdict.datasets.names import is_listed as is_listed
