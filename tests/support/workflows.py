"""A workflow as people see it in Slack."""

import tomllib

from bot.playground.samples import WORKFLOW
from tests.support.bot import Conversation, eventually

SHIP = tomllib.loads(WORKFLOW.read_text())["workflows"]
"""The playground's, which changes the project shop and deploys it to web1."""


class Flow(Conversation):
    """The request is in every prompt, so one script answers for all the nodes in turn."""

    @property
    def visits(self):
        return self.bot.rows("select node, verdict from visits where workflow_id = ? order by number", self.id)

    async def shows(self, text):
        await eventually(lambda: text in self.root.shown)

    async def press(self, button, *texts, by=None):
        message = await self.sees(*texts, button=button)
        await (by or self.bot.developer).click(message, button)

    async def details(self, node, by):
        [row] = [block for block in self.root.blocks if f"*{node}*" in block.get("text", {}).get("text", "")]
        await by.act(self.root, row, row["accessory"], None)
        return await by.modal(f"Node {node}")


async def start(bot, line, *steps, by=None):
    conversation = await bot.ask(f"/aval run {line}", *steps, by=by)
    return Flow(bot, conversation.script, conversation.root)
