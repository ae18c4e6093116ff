# moved
from pytest_verdict.core.files import is_labels_file as is_labels_file
from pytest_verdict.core.summary import JudgedLabel as JudgedLabel
