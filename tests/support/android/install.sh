#!/bin/bash
# Android's real adbd and adb server, as Debian builds them. `pm`, `screencap` and `logcat` are stand-ins.
set -euo pipefail
apt=(apt-get -qq -oAcquire::Check-Valid-Until="$CHECK_VALID_UNTIL" -oDpkg::Options::=--force-unsafe-io)
"${apt[@]}" update
mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p)
echo "deb $mirror bookworm-backports main" >/etc/apt/sources.list.d/backports.list
"${apt[@]}" update
DEBIAN_FRONTEND=noninteractive "${apt[@]}" install --yes --no-install-recommends -t bookworm-backports adb adbd
rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

mkdir -p /data/local/tmp
stand_in() { printf '#!/bin/sh\n%s\n' "$2" >"/usr/bin/$1" && chmod +x "/usr/bin/$1"; }
echo package:android >/data/packages
stand_in pm 'for last; do :; done
case $1 in
list) cat /data/packages ;;
uninstall) sed -i "/^package:$last$/d" /data/packages ;;
install) cp "$last" /data/installed.apk && echo package:installed >>/data/packages && echo Success ;;
esac'
stand_in screencap 'cat /data/screen.png'
stand_in logcat 'if [ "$1" = -c ]; then : >/data/log; else cat /data/log; fi'
