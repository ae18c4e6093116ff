"""A task folder for Inspect."""

from functools import partial

from pytest_verdict.records.exporters.task_folder import cannot_carry, task_folder
from pytest_verdict.records.exporting import Exporter

_RUN = "inspect eval task.py --model PROVIDER/MODEL"
_FILES = {"task.py": "inspect_task.py"}

INSPECT = Exporter("inspect", "-inspect", partial(task_folder, _FILES, _RUN), cannot_carry)
