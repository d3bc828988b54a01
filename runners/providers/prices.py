"""What a model call costs, in exact arithmetic. A model without a known price has no cost, never a guessed one."""

from collections.abc import Mapping
from decimal import Decimal

import genai_prices

from runners.config.settings import ModelSettings, Price
from storage.models import ModelCall

# Models that genai-prices does not know yet.
SHIPPED = {
    "claude-opus-5-6": Price(input=Decimal(4), output=Decimal(20), cache_write=Decimal(5), cache_read=Decimal("0.20")),
    "claude-sonnet-5-6": Price(
        input=Decimal(2), output=Decimal(10), cache_write=Decimal("2.50"), cache_read=Decimal("0.10")
    ),
}


def nanodollars(call: ModelCall, configured: Mapping[str, Price]) -> int | None:
    for_an_hour = call.cache_write_1h_tokens or 0
    if price := configured.get(call.model) or SHIPPED.get(call.model):
        price_for_an_hour = 2 * price.input if price.cache_write_1h is None else price.cache_write_1h
        microdollars = (
            call.input_tokens * price.input
            + call.output_tokens * price.output
            + (call.cache_write_tokens - for_an_hour) * price.cache_write
            + for_an_hour * price_for_an_hour
            + call.cache_read_tokens * price.cache_read
        )
        return round(microdollars * 1000)
    usage = genai_prices.Usage(
        input_tokens=call.input_tokens + call.cache_write_tokens + call.cache_read_tokens,
        cache_write_tokens=call.cache_write_tokens,
        cache_write_1h_tokens=for_an_hour,
        cache_read_tokens=call.cache_read_tokens,
        output_tokens=call.output_tokens,
    )
    try:
        return round(genai_prices.calc_price(usage, call.model, provider_id="anthropic").total_price * 10**9)
    except LookupError:
        return None


def is_known(model: ModelSettings) -> bool:
    return dearest_call(model, 0).nanodollars is not None


def dearest_call(model: ModelSettings, prompt_tokens: int) -> ModelCall:
    """A call if all of its prompt is written to the cache, and its reply is as long as it may be."""
    dearest = ModelCall(model=model.name, input_tokens=0, cache_read_tokens=0, output_tokens=model.max_tokens)
    dearest.cache_write_tokens = dearest.cache_write_1h_tokens = prompt_tokens
    dearest.nanodollars = nanodollars(dearest, model.prices)
    return dearest
