"""What model calls took."""

from pydantic import BaseModel


class Usage(BaseModel):
    """Running totals. `cost_usd` is `None` once any call's price is unknown.

    `calls` counts the replies that a model produced and `cached` those that were reused. Tokens and
    dollars are of the former alone. In a dry run they are estimates.
    """

    calls: int = 0
    cached: int = 0
    retries: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0

    def add(self, other: "Usage") -> None:
        self.calls += other.calls
        self.cached += other.cached
        self.retries += other.retries
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        if self.cost_usd is None or other.cost_usd is None:
            self.cost_usd = None
        else:
            self.cost_usd += other.cost_usd
