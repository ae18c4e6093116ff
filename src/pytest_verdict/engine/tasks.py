# moved
from pytest_verdict.engine.evaluate import LoadedSuite as LoadedSuite
from pytest_verdict.engine.evaluate import Task as Task
from pytest_verdict.engine.evaluate import run_suite as run_suite
