"""The Bolt app: every way in."""

import logging
import re

from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from handlers import (
    approvals,
    budgets,
    commands,
    composer,
    controls,
    diffs,
    editing,
    home,
    messages,
    overview,
    questions,
    records,
    review,
    run_log,
    tool_calls,
    workflows,
)
from handlers.chat import Chat

log = logging.getLogger("slack_bolt")

FEATURES = (
    commands,
    composer,
    messages,
    controls,
    review,
    diffs,
    editing,
    approvals,
    tool_calls,
    records,
    questions,
    run_log,
    budgets,
    overview,
    home,
    workflows,
)


def bolt_app(chat: Chat, signing_secret: str | None) -> AsyncApp:
    """Without a signing secret, requests can come only through Socket Mode."""

    async def authorize() -> AuthorizeResult:
        # Given outright, or stray SLACK_CLIENT_* variables would switch Bolt to OAuth.
        return AuthorizeResult(enterprise_id=None, team_id=None, bot_token=chat.client.token, bot_user_id=chat.bot_user)

    async def only_ack(ack: AsyncAck) -> None:
        await ack()

    log.setLevel(logging.ERROR)  # Bolt warns at every start that it ignores a token in the environment
    app = AsyncApp(
        logger=log,
        name="aval",
        client=chat.client,
        authorize=authorize,
        signing_secret=signing_secret or "unused",
        process_before_response=True,  # or Bolt would ack an event before it is stored, and a crash would lose it
    )
    for feature in FEATURES:
        feature.register(app, chat)
    # Link buttons and unknown events need an ack too, or Slack shows a warning and sends them again.
    app.action(re.compile(".*"))(only_ack)
    app.event(re.compile(".*"))(only_ack)
    return app
