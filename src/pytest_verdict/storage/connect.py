# moved
from pytest_verdict.storage.store import shared_store as shared_store
