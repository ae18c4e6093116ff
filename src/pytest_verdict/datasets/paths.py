# moved
from pytest_verdict.datasets.values import leaves as leaves
from pytest_verdict.datasets.values import pick as pick
from pytest_verdict.datasets.values import quoted as quoted
