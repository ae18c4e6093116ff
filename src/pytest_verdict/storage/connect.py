# moved
from pytest_verdict.storage.database import shared_store as shared_store
