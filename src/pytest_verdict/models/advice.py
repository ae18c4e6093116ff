"""What to tell the user about a fault that another attempt would only repeat."""

from pytest_verdict.core.errors import FatalError, JudgeError, VerdictError
from pytest_verdict.models.faults import Fault
from pytest_verdict.models.model import Model
from pytest_verdict.models.provider import Request

_LONGEST_WAIT_SECONDS = 300


def final_error(
    fault: Fault, model: Model, request: Request, key_variable: str | None
) -> VerdictError | None:
    """`None` when the fault may pass. `key_variable` is where the key that was sent came from."""
    name, detail = model.name, fault.detail
    match fault.kind:
        case "key" if key_variable:
            problem = f"{name} refused the key in {key_variable} ({detail})."
            return FatalError(problem, remedy="Check the key and what it may use.")
        case "key":
            return FatalError(f"{name} needs a key ({detail}).", remedy=model.key_remedy)
        case "model":
            problem = f"{name} was not found at {model.host} ({detail})."
            return FatalError(problem, remedy="Check the model's name and the endpoint.")
        case "quota":
            problem = f"The quota or credit for {name} is spent ({detail})."
            return FatalError(problem, remedy="Raise it with the provider, and run again.")
        case "parameter":
            problem = f"{name} refused the request ({detail})."
            return FatalError(problem, remedy="Check the model and its `params`.")
        case "limit" if model.output_limit:
            problem = f"{name} refused the limit on output ({detail})."
            return JudgeError(
                problem, remedy="Lower max_tokens in its `params`.", reason="rejected"
            )
        case "too_long" | "limit":
            size = f"{request.size:,} bytes, about {request.size // 4:,} tokens"
            problem = f"The prompt ({size}) is too long for {name} ({detail})."
            remedy = "Shorten the case, or use a model with a longer context."
            return JudgeError(problem, remedy=remedy, reason="too_long")
        case "blocked":
            return JudgeError(f"{name} refused to answer ({detail}).", reason="refused")
        case "rejected":
            return JudgeError(f"{name} rejected the request ({detail}).", reason="rejected")
    if (fault.wait or 0) > _LONGEST_WAIT_SECONDS:
        problem = f"{name} asks for a wait of {fault.wait:,.0f} s ({detail})."
        return FatalError(problem, remedy="Run again later.")
    return None
