# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# "usrcache metrics", for command_test.sh. It judges the scenes of ps.sh.

# samples NAME FILTER: the filter is true of what Prometheus's own parser reads.
samples() {
	exited "$1-metrics" 0
	# The system's Python, which is the one that has the distribution's packages.
	/usr/bin/python3 -c '
import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
json.dump([dict(name=s.name, labels=s.labels, value=s.value, type=f.type, help=f.documentation)
	   for f in parse(sys.stdin.read()) for s in f.samples], sys.stdout)
' <"$1-metrics.out" >samples.out
	json samples "def node: map(select(.labels == {}) | {(.name): .value}) | add; $2"
}

test_metrics_of_the_node() {
	samples root "node == {usrcache_ready: 1, usrcache_module_loaded: 1, usrcache_partial: 0,
		usrcache_memory_regions_available: 1, usrcache_opens: 6, usrcache_watches: 6,
		usrcache_pinned_bytes: (29 * 4096), usrcache_grants: 1,
		usrcache_invalidations_total: $(jq .totals.invalidations root-ps.out),
		usrcache_peer_read_bytes_total: 100, usrcache_peer_written_bytes_total: 200,
		usrcache_memory_regions: 2006, usrcache_memory_region_bytes: 20800}"
}

test_metrics_of_a_process() {
	samples root "map(select(.labels == {pid: \"$(<busy.pid)\", uid: \"1000\", name: \"busy\"}) |
		{(.name | ltrimstr(\"usrcache_process_\")): .value}) | add ==
		{opens: 3, watches: 4, pinned_bytes: (13 * 4096), invalidations_total: 6, grants: 1,
		 peer_read_bytes_total: 100, peer_written_bytes_total: 200, memory_regions: 2,
		 memory_region_bytes: 600, vm_pin_bytes: (2 * 4096), vm_lck_bytes: (3 * 4096)}"
}

test_metrics_are_typed_and_unique() {
	samples root 'length == 13 + 3 * 10 + 4 * 11 and (unique_by([.name, .labels]) | length) == length and
		all(.help > "" and .type == if .name | endswith("_total") then "counter" else "gauge" end)'
}

test_metrics_leave_out_what_is_unknown() {
	samples unloaded 'node | .usrcache_ready == 0 and .usrcache_module_loaded == 0 and
		.usrcache_watches == null'
	samples unloaded 'all(.labels.runtime == null)'
	samples without-rdma 'map(select(.name | contains("region")) | [.name, .value]) ==
		[["usrcache_memory_regions_available", 0]]'
	samples user 'node.usrcache_partial == 1 and
		map(select(.labels.name == "leaker") | .value) == [2000, 20000, 2000 * 4096, 0]'
}

test_metrics_escape_names() {
	samples names "map(select(.name == \"usrcache_process_watches\") | .labels.name) ==
		$(printf '%s\n' "${VISIBLE_NAMES[@]}" | jq -R . | jq -s .)"
}
