# moved
from pytest_verdict.judges.local.multilingual import abstains as abstains
from pytest_verdict.judges.local.multilingual import asserts as asserts
