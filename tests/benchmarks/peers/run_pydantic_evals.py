"""pydantic-evals has no claim metric, so it gets one rubric and one verdict for each case."""

import common
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge

args = common.arguments()
provider = OpenAIProvider(base_url=f"{args.url}/v1", api_key="none")
judge = LLMJudge(
    rubric="Every claim in the output is supported by the context.",
    model=OpenAIChatModel("gpt-4.1", provider=provider),
    include_input=True,
)
answers = {case["input"]: case["actual_output"] for case in args.cases}
cases = [
    Case(inputs={"question": case["input"], "context": case["retrieval_context"]})
    for case in args.cases
]


async def task(inputs):
    return answers[inputs["question"]]


dataset = Dataset(name="cases", cases=cases, evaluators=[judge])
result = dataset.evaluate_sync(task, max_concurrency=args.concurrency, progress=False)
common.report(float(found.value) for case in result.cases for found in case.assertions.values())
