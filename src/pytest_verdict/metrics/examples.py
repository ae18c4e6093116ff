# moved
from pytest_verdict.metrics.criteria import labelled_example as labelled_example
from pytest_verdict.metrics.criteria import with_examples as with_examples
