# moved
from pytest_verdict.core.words import numbers_in as numbers_in
from pytest_verdict.core.words import terms as terms
