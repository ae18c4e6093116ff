import pytest

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import load_cases


@pytest.fixture
def load(tmp_path):
    """Save text or bytes exactly as given, and load the file."""

    def load(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_cases(name, base=tmp_path, **options)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The message with which a file is refused, with the folder left out of its paths."""

    def refusal(name, content, **options):
        with pytest.raises(InputError) as caught:
            load(name, content, **options)
        return str(caught.value).replace(str(tmp_path / name), name)

    return refusal
