"""DeepEval's turn faithfulness at its fastest, for agent_metrics.py. It has its own environment."""

import json
import sys
from pathlib import Path

import httpx2
from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import TurnFaithfulnessMetric
from deepeval.models import OpenAIModel
from deepeval.test_case import ConversationalTestCase, Turn

url, concurrency = sys.argv[1], int(sys.argv[2])
rows = map(json.loads, Path("cases.jsonl").read_text(encoding="utf-8").splitlines())
limits = httpx2.Limits(max_connections=concurrency, max_keepalive_connections=concurrency)
client = httpx2.AsyncClient(timeout=120, limits=limits)
model = OpenAIModel(model="gpt-4.1", api_key="none", base_url=f"{url}/v1", async_http_client=client)
result = evaluate(
    [ConversationalTestCase(turns=[Turn(**turn) for turn in row["transcript"]]) for row in rows],
    [TurnFaithfulnessMetric(model=model, include_reason=False)],
    async_config=AsyncConfig(max_concurrent=concurrency),
    display_config=DisplayConfig(
        show_indicator=False, print_results=False, inspect_after_run=False
    ),
    cache_config=CacheConfig(write_cache=False, use_cache=False),
)
scores = [metric.score for test in result.test_results for metric in test.metrics_data]
print("\nSCORED", sum(score is not None for score in scores))
