# moved
from pytest_verdict.engine.labels import read_labels as read_labels
from pytest_verdict.engine.labels import write_labels as write_labels
from pytest_verdict.suites.discovery import labels_path as labels_path
