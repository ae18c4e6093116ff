"""What tokens cost. A price that is not known is `None`, never zero."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.models.provider import Reply, Request, Tokens
from pytest_verdict.models.spec import Model

# What a provider adds around the messages: the chat template and its words about the schema.
_FRAMING_TOKENS = 400
# Of a price that the user gave, which is for direct calls.
_BATCH_SHARE = 0.5
# Claude costs this much more when it is kept to one region, from the 4.5 models on.
_REGIONAL, _GOVCLOUD = 1.1, 1.2
_SAME_EVERYWHERE = re.compile(r"claude-(3|[a-z]+-4(-1)?(@|$))")

_Terms = tuple[tuple[str, str], ...]


class Price:
    """One model's price. The table is slow to load, so it is read only when a sum is wanted."""

    def __init__(self, model: Model, settings: Settings, *, batch: bool = False) -> None:
        self._model, self._batch = model, batch
        given = {name.strip().lower(): rates for name, *rates in settings.price}
        # Gemini lists its models with this before their names.
        self._id = model.id.removeprefix("models/")
        ids = (model.id.lower(), self._id.lower())
        names = (*(f"{model.provider.name}:{id}" for id in ids), *ids, model.provider.name, "")
        self._rates = next((given[name] for name in names if name in given), None)
        self.is_free = model.self_hosted if self._rates is None else not any(self._rates)

    def load(self) -> bool:
        """Look the price up, and say whether it is known."""
        return self.of(Tokens(1, 1)) is not None

    def require(self) -> None:
        """Raise unless a cap can be kept on this model."""
        if not self.load():
            raise InputError(
                f"The price of {self._model.name} is not known, so a budget cannot be kept.",
                remedy=f"Give it with --evals-price {self._model.id}=IN,OUT"
                " in dollars per million tokens.",
                reason="unknown_price",
            )

    def of(self, tokens: Tokens) -> float | None:
        if self.is_free:
            return 0.0
        if self._rates is not None:
            usd = (tokens.input * self._rates[0] + tokens.output * self._rates[1]) / 1e6
            return usd * _BATCH_SHARE if self._batch else usd
        provider = self._model.provider
        terms = (("processing", "batch"),) if self._batch else _terms(self._model.params)
        cached = self._model.params.get("cache_control")
        for_an_hour = isinstance(cached, dict) and cached.get("ttl") == "1h"
        listed = _listed(provider.priced_as or provider.name, self._id, terms, for_an_hour)
        return listed(tokens) * _surcharge(self._model) if listed else None

    def of_reply(self, reply: Reply) -> float | None:
        """The user's price beats a cost that came with the reply, which beats the table."""
        if self.is_free:
            return 0.0
        # Some proxies count nothing, and report zeros. No call is free of tokens.
        if reply.tokens is None or sum(reply.tokens) <= 0:
            return reply.cost_usd or None
        if reply.cost_usd is not None and self._rates is None:
            return reply.cost_usd
        return self.of(reply.tokens)

    def worst_case(self, request: Request) -> float:
        """The most that one attempt can cost, even if all its input is written to a cache."""
        # The schema can be sent twice: as a format, and shown in the prompt.
        most = request.with_schema_shown().size + _FRAMING_TOKENS
        plain = Tokens(most, request.output_limit)
        if (usd := self.of(plain)) is None:
            self.require()
        return max(usd or 0.0, self.of(plain._replace(cache_write=most)) or 0.0)


def _surcharge(model: Model) -> float:
    """What the place where a model runs multiplies its price by, where the table leaves it out."""
    match model.provider.name:
        case "vertex" if not _SAME_EVERYWHERE.match(model.id):
            return 1 if model.environment.get("CLOUD_ML_REGION") in (None, "global") else _REGIONAL
        case "anthropic" if model.params.get("inference_geo", "global") != "global":
            return _REGIONAL
        case "bedrock" if "us-gov" in model.id:
            # The table takes it for any other region.
            return _GOVCLOUD / _REGIONAL
    return 1


def _terms(params: dict[str, Any]) -> _Terms:
    """The parameters that change the rates."""
    names = {"service_tier": "service_tier", "serviceTier": "service_tier", "speed": "speed"}
    return tuple((names[name], str(params[name]).lower()) for name in names if name in params)


@cache
def _listed(
    provider: str, model: str, terms: _Terms, for_an_hour: bool
) -> Callable[[Tokens], float] | None:
    from genai_prices import Usage, calc_price
    from genai_prices.types import TieredPrices

    try:
        context: dict[str, Any] = {"price_context": dict(terms)} if terms else {}
        found = calc_price(Usage(input_tokens=1), model, provider_id=provider, **context)
        price = found.model_price
    except LookupError:
        return None

    def look_up(tokens: Tokens) -> Decimal:
        usage = Usage(
            input_tokens=max(tokens.input, tokens.cache_read + tokens.cache_write),
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
            **({"cache_write_1h_tokens": tokens.cache_write} if for_an_hour else {}),
        )
        return price.calc_price(usage)["total_price"]

    # That is slow for every call. Short of the first tier, a cost is a fee and four flat rates.
    tiered = [rate for rate in vars(price).values() if isinstance(rate, TieredPrices)]
    flat_up_to = min((tier.start for rate in tiered for tier in rate.tiers), default=math.inf)
    fee = look_up(Tokens(0, 0))
    one_of_each = (Tokens(1, 0), Tokens(0, 1), Tokens(1, 0, 1, 0), Tokens(1, 0, 0, 1))
    rates = [look_up(token) - fee for token in one_of_each]

    def cost(tokens: Tokens) -> float:
        uncached = tokens.input - tokens.cache_read - tokens.cache_write
        counts = (uncached, tokens.output, tokens.cache_read, tokens.cache_write)
        if min(counts) < 0 or not 0 < tokens.input <= flat_up_to:
            return float(look_up(tokens))
        return float(fee + sum(rate * Decimal(n) for rate, n in zip(rates, counts, strict=True)))

    return cost
