# moved
from pytest_verdict.datasets.sources import decode as decode
from pytest_verdict.datasets.sources import read_bytes as read_bytes
