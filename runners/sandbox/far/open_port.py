"""Opens a port on this container's loopback and hands it to the proxy, so that no process here has to serve it.

Usage: open_port PORT SOCKET CA_FILE, with certificates on its input. CA_FILE gets those, after the image's own.
"""

import array
import contextlib
import os
import socket
import sys
from pathlib import Path

SYSTEM_FILES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")


def main(port: str, path: str, ca_file: str) -> None:
    files = {Path(name).resolve() for name in (*SYSTEM_FILES, *os.environ["AVAL_CA_FILES"].splitlines())}
    with Path(ca_file).open("wb") as trusted:
        for file in sorted(files):
            with contextlib.suppress(OSError):
                trusted.write(file.read_bytes() + b"\n")
        trusted.write(sys.stdin.buffer.read())
    with (
        socket.create_server(("127.0.0.1", int(port)), backlog=1024) as listener,
        socket.socket(socket.AF_UNIX) as proxy,
    ):
        proxy.connect(path)
        proxy.sendmsg([b"!"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [listener.fileno()]))])


if __name__ == "__main__":
    main(*sys.argv[1:])
