"""DeepEval at its cheapest: it is handed the passages, so it rates and embeds none."""

import json
import sys
from pathlib import Path

from deepeval.models import OpenAIModel
from deepeval.synthesizer import Synthesizer

passages, url = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")), sys.argv[2]
model = OpenAIModel(model="gpt-4.1", api_key="none", base_url=f"{url}/v1")
goldens = Synthesizer(model=model).generate_goldens_from_contexts(
    [[passage] for passage in passages], max_goldens_per_context=2
)
print("\nKEPT", sum(bool(golden.expected_output) for golden in goldens))
