# moved
from pytest_verdict.suites.of_records import load_record_checks as load_record_checks
