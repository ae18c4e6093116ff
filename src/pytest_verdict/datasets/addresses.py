# moved
from pytest_verdict.datasets.fetch import is_public as is_public
from pytest_verdict.datasets.fetch import public_only as public_only
