# moved
from pytest_verdict.datasets.values import Lined as Lined
from pytest_verdict.datasets.values import Unquoted as Unquoted
from pytest_verdict.datasets.values import typed as typed
