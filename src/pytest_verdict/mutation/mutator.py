# moved
from pytest_verdict.mutation import Mutator as Mutator
