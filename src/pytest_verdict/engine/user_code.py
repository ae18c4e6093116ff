# moved
from pytest_verdict.engine.user_modules import import_function as import_function
