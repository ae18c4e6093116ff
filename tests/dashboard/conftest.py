import pytest
from support.browser import browser, page  # noqa: F401

from pytest_verdict.core.settings import Settings


@pytest.fixture
def settings(project):
    return Settings(root=project.path)
