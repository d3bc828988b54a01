"""The server agent of the first release, which stays on the servers that were enrolled with it."""

import gzip
from pathlib import Path
from unittest.mock import patch

from runners.remote.enroll import enroll

PROGRAM = Path(__file__).with_name("released_agent.py.gz")
"""What `agent_program` gave at d18626a, without its last line."""


async def enroll_released(name, server, data_dir):
    def program(address, signer):
        return gzip.decompress(PROGRAM.read_bytes()) + f"module.main({address!r}, {signer!r})\n".encode()

    with patch("runners.remote.enroll.agent_program", program):
        await enroll("shop", name, server, data_dir, lambda _: True)
