# moved
from pytest_verdict.models.spec import Environment as Environment
from pytest_verdict.models.spec import Model as Model
from pytest_verdict.models.spec import provider_names as provider_names
