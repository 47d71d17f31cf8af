# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# How much later a program starts under "usrcache run", or after Slurm's prolog.

# Without the module, the real launcher would skip most of its work.
launcher=$BUILD/bin/usrcache
[ -r /dev/usrcache ] || launcher=$BUILD/tool/usrcache-always-ready
libraries=("$BUILD"/lib/{libusrcache-guard.so,usrcache/xpmem/libxpmem.so.0})
prolog=$BUILD/libexec/usrcache/usrcache-task-prolog spool=$BUILD/bench/spool

build "$launcher" "$prolog" "$BUILD"/{bench/start,lib/libusrcache-preload.so} "${libraries[@]}"
say "the start of a program that never registers"
install -d -m 700 "$spool"
"$BUILD/bench/start" "$launcher" "${libraries[*]}" /bin/true "$prolog" "$spool"
echo "The prolog left $(find "$spool" -type f | wc -l) reports. Slurm runs it before the program, so all its time is added."
rm -r "$spool"
