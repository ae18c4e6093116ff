"""A task folder for lm-evaluation-harness."""

from functools import partial

from pytest_verdict.records.exporters.task_folder import cannot_carry, task_folder
from pytest_verdict.records.exporting import Exporter

_RUN = "lm_eval --model MODEL --tasks verdict_records --include_path ."
_FILES = {"verdict_records.yaml": "lm_eval_task.yaml", "utils.py": "lm_eval_utils.py"}

LM_EVAL = Exporter("lm-eval", "-lm-eval", partial(task_folder, _FILES, _RUN), cannot_carry)
