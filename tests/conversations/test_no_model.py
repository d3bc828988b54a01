async def test_without_a_model_it_refuses_and_says_what_to_set(new_bot):
    bot = new_bot
    bot.declare("web")
    del bot.env["ANTHROPIC_API_KEY"], bot.settings["model"]["base_url"]
    await bot.start()
    thread = await bot.ask("/coder do it")
    await thread.sees("No model is configured", "ANTHROPIC_API_KEY", button="Retry")
    await bot.developer.command("/coder")
    assert "ANTHROPIC_API_KEY" in (await bot.developer.modal("Not ready")).text
