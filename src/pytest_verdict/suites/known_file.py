# moved
from pytest_verdict.suites.discovery import known_path as known_path
from pytest_verdict.suites.discovery import read_known as read_known
from pytest_verdict.suites.discovery import write_known as write_known
