#!/bin/sh
# Starts nginx and sshd with the keys in HOST_KEY and CLIENT_KEY, and lives until standard input closes.
set -eu
mkdir -p /run/sshd /run/sample
(umask 077 && printf '%s\n' "$HOST_KEY" >/run/sample/host_key)
printf '%s\n' "$CLIENT_KEY" >/run/sample/authorized_keys
unset HOST_KEY CLIENT_KEY

# The site is scenery: on a full or read-only disk the server must still be reachable.
nginx </dev/null || true
/usr/sbin/sshd </dev/null
exec cat >/dev/null
