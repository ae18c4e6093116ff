from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from pytest_verdict.core.score import Claim, Fraction, reaches
from pytest_verdict.graders.extraction.reply import visible
from pytest_verdict.graders.grader import Attempt, Grade, JudgedGrader, NoAnswer, as_text

if TYPE_CHECKING:
    from pytest_verdict.judges.backend import Backend


class Criterion(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    description: Annotated[str, Field(min_length=1)]
    weight: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0


class LlmRubric(JudgedGrader):
    """A chat judge finds that the answer meets enough of the weighted criteria."""

    name = "llm_rubric"
    needs_gold = False

    criteria: Annotated[list[Criterion], Field(min_length=1)]
    judge_prompt: str
    pass_threshold: Fraction

    @model_validator(mode="after")
    def _has_weight(self) -> Self:
        if not any(criterion.weight for criterion in self.criteria):
            raise ValueError("at least one criterion needs a weight above 0")
        return self

    async def ask(self, judge: "Backend", attempt: Attempt) -> Grade:
        try:
            answer = visible(attempt.text) if attempt.extract else attempt.text
        except NoAnswer as why:
            return Grade("no_answer", None, attempt.gold, str(why))
        claims = await self._verdicts(judge, attempt, answer)
        weights = [criterion.weight for criterion in self.criteria]
        met = sum(weight for weight, claim in zip(weights, claims, strict=True) if not claim.faulty)
        share = met / sum(weights)
        detail = (
            f"It meets {share:.0%} of the criteria by weight; {self.pass_threshold:.0%} passes."
        )
        if unmet := [claim.text for claim in claims if claim.faulty]:
            detail += f" Not met: {'; '.join(unmet)}"
        passed = reaches(share, self.pass_threshold)
        return Grade("correct" if passed else "wrong", answer, attempt.gold, detail, claims)

    async def _verdicts(self, judge: "Backend", attempt: Attempt, answer: str) -> tuple[Claim, ...]:
        from pytest_verdict.judges.backend import Question
        from pytest_verdict.judges.schemas import TEXT, for_each, in_order, one_of, record

        criteria = [criterion.description for criterion in self.criteria]
        reference = "" if attempt.gold is None else as_text(attempt.gold)
        background = {"task": attempt.prompt, "reference": reference}
        # Weights and the threshold stay out of the question, so changing them costs no call.
        question = Question(
            prompt="llm_rubric",
            material={name: text for name, text in background.items() if text} | {"answer": answer},
            schema=for_each(len(criteria), record(why=TEXT, verdict=one_of("met", "unmet"))),
            output_tokens=100 + 100 * len(criteria),
            variables={"criteria": criteria, "judge_prompt": self.judge_prompt},
        )

        def read(reply: Any) -> tuple[Claim, ...]:
            return tuple(
                Claim(
                    description,
                    item["verdict"],
                    justification=item["why"],
                    faulty=item["verdict"] != "met",
                )
                for description, item in zip(criteria, in_order(reply), strict=True)
            )

        return await judge.ask(question, read)
