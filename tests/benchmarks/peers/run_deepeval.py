"""DeepEval at its fastest: one shared HTTP client, no reasons, and no cache file."""

import common
import httpx2
from deepeval import evaluate, metrics
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.models import OpenAIModel
from deepeval.test_case import LLMTestCase

KINDS = [
    metrics.FaithfulnessMetric,
    metrics.AnswerRelevancyMetric,
    metrics.ContextualPrecisionMetric,
    metrics.ContextualRecallMetric,
    metrics.ContextualRelevancyMetric,
]

args = common.arguments()
# max_concurrent limits cases and not requests, so the client is held to the same number.
limits = httpx2.Limits(max_connections=args.concurrency, max_keepalive_connections=args.concurrency)
client = httpx2.AsyncClient(timeout=60, limits=limits)
model = OpenAIModel(
    model="gpt-4.1", api_key="none", base_url=f"{args.url}/v1", async_http_client=client
)
kinds = KINDS if args.metrics == "rag5" else KINDS[:1]
result = evaluate(
    [LLMTestCase(**case) for case in args.cases],
    [kind(model=model, include_reason=False) for kind in kinds],
    async_config=AsyncConfig(max_concurrent=args.concurrency),
    display_config=DisplayConfig(
        show_indicator=False, print_results=False, inspect_after_run=False
    ),
    cache_config=CacheConfig(write_cache=False, use_cache=False),
)
common.report(metric.score for test in result.test_results for metric in test.metrics_data)
