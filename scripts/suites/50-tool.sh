# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The usrcache command, against the module and soft-RoCE.

command_in_guest() {
	local test=$TOP/selftests/tool/command_test.sh results=$BUILD/tool/results

	rm -rf "$results"
	guest --timeout 180 --results "$results" "$test" record /results
	"$test" judge "$results"
}

need_guest
need jq:jq 'libmnl-dev:<libmnl/libmnl.h>' python3-prometheus-client:python3 \
	'libjansson-dev:<jansson.h>' libcap2-bin:setcap fakeroot:fakeroot bsdutils:script
say "the usrcache command"
build "$BUILD"/{bin/usrcache,lib/libusrcache-{guard,preload}.so,preload/gpu/libusrcache-gpu.so.1} \
	"$BUILD"/{lib/libusrcache-gpu.so,gpu/{new,too-old}/libcuda.so.1} \
	"$BUILD"/tool/old-module.so \
	"$BUILD"/tool/{holder,publisher{,-asan},pretender,opens-device,usrcache-{without-libmnl,always-ready}}
suite "usrcache run and report" "$TOP/selftests/tool/host_test.sh" "$BUILD"
suite "usrcache command" command_in_guest
