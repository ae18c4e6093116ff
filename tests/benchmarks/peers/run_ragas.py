"""ragas with @experiment, the collections metrics and its disk cache."""

import asyncio

import common
from openai import AsyncOpenAI
from ragas import Dataset, experiment
from ragas.cache import DiskCacheBackend
from ragas.embeddings import OpenAIEmbeddings
from ragas.llms import llm_factory
from ragas.metrics import collections as m

args = common.arguments()
client = AsyncOpenAI(api_key="none", base_url=f"{args.url}/v1")
cache = DiskCacheBackend()
llm = llm_factory("gpt-4.1", client=client, cache=cache)
embeddings = OpenAIEmbeddings(client=client, cache=cache)
FIELDS = {
    "response": "actual_output",
    "reference": "expected_output",
    "retrieved_contexts": "retrieval_context",
    "user_input": "input",
}
METRICS = [
    (m.Faithfulness(llm=llm), ["response", "retrieved_contexts"]),
    (m.AnswerRelevancy(llm=llm, embeddings=embeddings), ["response"]),
    (m.ContextPrecision(llm=llm), ["reference", "retrieved_contexts"]),
    (m.ContextRecall(llm=llm), ["reference", "retrieved_contexts"]),
    (m.ContextRelevance(llm=llm), ["retrieved_contexts"]),
][: 5 if args.metrics == "rag5" else 1]
slots = asyncio.Semaphore(args.concurrency)  # @experiment has no limit of its own.


async def score(metric, names, row):
    async with slots:
        result = await metric.ascore(**{name: row[FIELDS[name]] for name in ["user_input", *names]})
    return metric.name, result.value


@experiment()
async def judge(row):
    return dict(await asyncio.gather(*(score(metric, names, row) for metric, names in METRICS)))


dataset = Dataset(name="cases", backend="local/jsonl", root_dir=".", data=args.cases)
rows = asyncio.run(judge.arun(dataset))
common.report(value for row in rows for value in row.values())
