"""What a copilot might ask for."""

from tests.support.model import call


def run(command, **more):
    return call("run_command", command=command, **more)


def plan(*commands, title="The plan"):
    steps = [command if isinstance(command, dict) else {"command": command} for command in commands]
    return call("propose_plan", title=title, steps=[{"title": f"Step {n}"} | step for n, step in enumerate(steps, 1)])


def report(verdict, summary="That is how it stands."):
    return call("report", verdict=verdict, summary=summary)


async def approve(thread, by=None):
    card = await thread.sees("Plan", button="Approve plan")
    await (by or thread.bot.developer).click(card, "Approve plan")
    return card
