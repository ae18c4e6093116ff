# moved
from pytest_verdict.core.summary import KINDS as KINDS
from pytest_verdict.core.summary import MIN_CAUGHT as MIN_CAUGHT
from pytest_verdict.core.summary import FaultTally as FaultTally
from pytest_verdict.core.summary import MutationPlan as MutationPlan
from pytest_verdict.core.summary import PlantedFault as PlantedFault
from pytest_verdict.core.summary import Planting as Planting
