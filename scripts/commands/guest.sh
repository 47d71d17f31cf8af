# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run guest [OPTION...] COMMAND [ARG...]
#:     Runs a command in a guest that has the module, soft-RoCE and your files.
#:     --kernel K     5.10, 6.1, 6.12 (the default), backports, arm64, debug, or a kernel's folder
#:     --user         as an ordinary user
#:     --results DIR  keep the guest's writable /results, and its console, here
#:     --timeout S    give up after S seconds (900; 0 for never)
#:     --append WORDS add these to the kernel's command line
#:     --numa         two memory nodes
#:     --cpus N       so many processors, an even number (2); the debug kernel uses 8 at most
#:     --emulated     never use this machine's KVM, so that kvm_amd loads in the guest
#:     --count        one processor, whose clock advances 1 ns per instruction

need_guest
build lib
guest "$@"
