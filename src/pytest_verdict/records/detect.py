# moved
from pytest_verdict.records import SHELVES as SHELVES
from pytest_verdict.records import holds_records as holds_records
from pytest_verdict.records import is_record_folder as is_record_folder
