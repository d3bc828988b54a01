"""An agent that was enrolled by the first release stays safe, or says that it must be enrolled again."""

from dataclasses import replace
from pathlib import Path

import pytest

from runners.remote.enroll import enroll
from runners.remote.orders import OutOfReach
from tests.remote.kit import Host, order, scratch
from tests.support.released import enroll_released

pytestmark = pytest.mark.docker


async def test_it_cannot_look_under_another_key_until_it_is_enrolled_again(host: Host, tmp_path: Path) -> None:
    count = scratch()
    async with host.connect() as link:
        sent = replace(order(link, f"echo x >>{count}; cat {count}"), signer=link.signer)
        await link.run(sent)
    other = Host(host.sample, tmp_path)
    await enroll_released("web1", other.settings(), other.data_dir)
    async with other.connect() as link:
        with pytest.raises(OutOfReach, match="aval server enroll web1"):
            await link.run(sent)
        own = order(link, "echo $RANDOM$RANDOM")
        result = await link.run(own)
    await enroll("shop", "web1", other.settings(key_file=tmp_path / "gone"), other.data_dir, lambda _: True)
    async with other.connect() as link:
        assert (await link.run(sent)).text == "x\n"
        assert await link.run(own) == result
