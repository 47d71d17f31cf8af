# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# How much later a program starts under "usrcache run".

# Without the module, the real launcher would skip most of its work.
launcher=$BUILD/bin/usrcache
[ -r /dev/usrcache ] || launcher=$BUILD/tool/usrcache-always-ready
libraries=("$BUILD"/lib/{libusrcache-guard.so,usrcache/xpmem/libxpmem.so.0})

build "$launcher" "$BUILD"/{bench/start,lib/libusrcache-preload.so} "${libraries[@]}"
say "the start of a program that never registers"
"$BUILD/bench/start" "$launcher" "${libraries[*]}" /bin/true
