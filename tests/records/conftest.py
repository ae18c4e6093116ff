import pytest
from support.records import foreign_store

from pytest_verdict.records.store import RecordStore


@pytest.fixture
def store(tmp_path):
    return RecordStore(tmp_path / "data")


@pytest.fixture
def foreign(tmp_path):
    return foreign_store(tmp_path / "foreign")
