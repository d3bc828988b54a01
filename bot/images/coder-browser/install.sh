#!/bin/bash
# Adds Chromium without its desktop parts, Playwright to drive it, and fonts with the measures of the usual web fonts.
# libnss3-tools is how Chromium is told of a company's certificate authority.
set -euo pipefail
pip install --quiet --no-index --no-cache-dir --no-compile --root-user-action=ignore wheels/*.whl &

# Chromium's package asks for desktop tools, which bring OpenGL and LLVM. Without a screen it uses none of them.
mkdir -p -m 755 no-desktop/DEBIAN
printf '%s\n' 'Package: no-desktop' 'Version: 1' 'Architecture: all' 'Maintainer: Aval' 'Description: Placeholder' \
    'Provides: x11-utils, xdg-utils' >no-desktop/DEBIAN/control
dpkg-deb --build no-desktop && dpkg --install no-desktop.deb

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install --yes -qq --no-install-recommends \
    -o Dpkg::Options::=--force-unsafe-io chromium-headless-shell fonts-liberation libnss3-tools
wait $!
rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
chromium-headless-shell --version
