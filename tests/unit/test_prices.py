import pytest

from runners.providers import prices
from storage.models import ModelCall

MILLION = 10**6


@pytest.mark.parametrize(
    ("model", "tokens", "dollars"),
    [
        ("claude-sonnet-5-6", (1, 1, 1, 1, 0), "14.6"),
        ("claude-sonnet-5-6", (0, 0, 0, 3, 1), "9"),
        ("claude-opus-5", (1, 1, 1, 1, 0), "36.75"),
        ("claude-opus-5", (0, 0, 0, 2, 1), "16.25"),
    ],
)
def test_each_kind_of_token_has_its_own_price(model, tokens, dollars):
    kinds = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
    call = ModelCall(model=model, **{f"{kind}_tokens": n * MILLION for kind, n in zip(kinds, tokens, strict=True)})
    assert prices.nanodollars(call, {}) == round(float(dollars) * 100) * 10**7
