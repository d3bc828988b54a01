"""The one place that says what a failed model call means.

The remedy follows from the status, the type and the error code. The endpoint's words only spare a recap, where they
are known to blame the account.
"""

from enum import Enum, auto

import anthropic

from runners import outbound
from runners.errors import Problem

SPEND_LIMITS = ("enforced_spend_limit_reached", "contract_spend_limit_reached")
# An error in mid-stream comes under the status 200.
STATUS_OF_TYPE = {
    "authentication_error": 401,
    "billing_error": 402,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}

TRY_LATER = "It may pass: try again in a few minutes."
CHECK_SETTINGS = "Check the settings under `[model]` in aval.toml."
CHECK_THE_WAY = "Check the network, and `base_url` under `[model]` in aval.toml."
ATTACH_LESS = "Start a new thread with less attached."
RAISE_LIMIT = "The account has reached a spend limit. Raise it in the Claude Console, or wait until it resets."
ADVICE_BY_STATUS = {
    401: "Check `ANTHROPIC_API_KEY`, then restart Aval.",
    402: "Check the billing of the account that the key belongs to.",
    403: "Check that the key may use this model.",
    404: "Check `name` and `base_url` under `[model]` in aval.toml, and `ANTHROPIC_WORKSPACE_ID` if it is set.",
    413: ATTACH_LESS,
}
# The API gives each of these faults of an account as a plain 400, with no error code.
ADVICE_BY_WORDS = {
    "anthropic-workspace-id": (
        "Set `ANTHROPIC_WORKSPACE_ID`, in the environment or in `.env`, to the id of the workspace that the key "
        "should use. The Claude Console shows it under Settings, Workspaces. Then restart Aval."
    ),
    "credit balance": "The account has no credit left. Add some under Billing in the Claude Console.",
    "API usage limits": RAISE_LIMIT,
}


class Remedy(Enum):
    WAIT = auto()
    """The endpoint is busy, perhaps for minutes."""
    REPEAT = auto()
    """Something broke, and may not break again."""
    SEND_LESS = auto()
    """This request will never be taken. Only sending another shows whether it or the account is at fault."""
    PERSON = auto()


class Failure(Problem):
    """A model call failed. `status`, `kind` and `said` are the endpoint's, if it answered with an error."""

    remedy = Remedy.REPEAT
    status = 0
    kind = ""
    said = ""
    retry_after: int | None = None


def classify(error: Exception, host: str) -> Failure:
    if isinstance(error, anthropic.APIStatusError):
        return _answered(error)
    if problem := outbound.problem_in(error, f"the model's endpoint at `{host}`"):
        return Failure(problem.cause, problem.next_step)
    return Failure(f"The model's endpoint at `{host}` could not be reached.", CHECK_THE_WAY)


def broken_reply(how: str) -> Failure:
    return Failure(f"The model's replies do not arrive whole: {how}.", TRY_LATER)


def _answered(error: anthropic.APIStatusError) -> Failure:
    status = _status_of(error)
    said = str(error.api_message or error.message)[:500]
    account_advice = _about_the_account(error, status, said)
    remedy = Remedy.PERSON if account_advice else _remedy(error, status)
    name = error.error_code or error.type or status
    cause = f"The model's endpoint answered with an error ({name}): {said}"
    failure = Failure(cause, account_advice or _advice(status, remedy, said))
    failure.remedy = remedy
    failure.status = status
    failure.kind = str(error.type or "invalid_request_error")
    failure.said = said
    asked = error.response.headers.get("retry-after", "")
    if asked.isdecimal():
        failure.retry_after = int(asked)
    return failure


def _status_of(error: anthropic.APIStatusError) -> int:
    if error.status_code >= 300:
        return error.status_code
    return STATUS_OF_TYPE.get(str(error.type), 400)


def _about_the_account(error: anthropic.APIStatusError, status: int, said: str) -> str:
    if error.error_code in SPEND_LIMITS:
        return RAISE_LIMIT
    return next((advice for words, advice in ADVICE_BY_WORDS.items() if status == 400 and words in said), "")


def _remedy(error: anthropic.APIStatusError, status: int) -> Remedy:
    if status in (401, 402, 404):
        return Remedy.PERSON
    if status < 500 and status not in (408, 409, 429):
        return Remedy.SEND_LESS
    if error.response.headers.get("x-should-retry") == "false":
        return Remedy.PERSON
    if status in (429, 503, 529) or error.type == "overloaded_error":
        return Remedy.WAIT
    return Remedy.REPEAT


def _advice(status: int, remedy: Remedy, said: str) -> str:
    if remedy in (Remedy.WAIT, Remedy.REPEAT) or status >= 500:
        return TRY_LATER
    return ATTACH_LESS if "prompt is too long" in said else ADVICE_BY_STATUS.get(status, CHECK_SETTINGS)
