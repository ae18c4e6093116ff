"""Naming a model."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator


class ModelSpec(BaseModel):
    """`PROVIDER[:MODEL]`, alone or as the `model` of a mapping that says how to call it."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    model: str = Field(min_length=1)
    """PROVIDER:MODEL, such as anthropic:claude-sonnet-4-6."""
    endpoint: str | None = None
    """The base URL, in place of the provider's own."""
    key_variable: str | None = None
    """The environment variable that holds the key, in place of the provider's own."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Generation parameters, such as temperature. Only those given are sent."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return {"model": given} if isinstance(given, str) else given

    @property
    def provider(self) -> str:
        return self.model.partition(":")[0].strip().lower()

    @property
    def name(self) -> str:
        """The part after the provider; empty when the provider's default is meant."""
        return self.model.partition(":")[2].strip()
