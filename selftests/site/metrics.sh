#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Leaves real output of "usrcache metrics" in /results, and prints TAP. For root in the guest.

# shellcheck source=selftests/site/job.sh
. "$(dirname "$0")/job.sh"

PATH=$PREFIX/bin:$PATH
TEXTFILES=/tmp/textfiles
ADDRESS=127.0.0.1:9100

retry() {
	local _

	for _ in {1..300}; do
		"$@" && return
		sleep 0.2
	done
	return 1
}

scrape() { busybox wget -qO /results/node_exporter.prom http://$ADDRESS/metrics 2>/dev/null; }

test_an_idle_nodes_metrics_reach_node_exporter() {
	mkdir $TEXTFILES
	# As the manual's line for cron does.
	(cd $TEXTFILES && usrcache metrics >usrcache.new && mv usrcache.new usrcache.prom)
	"$PROMETHEUS/prometheus-node-exporter" --web.listen-address $ADDRESS --collector.disable-defaults \
		--collector.textfile --collector.textfile.directory $TEXTFILES >/results/node_exporter.log 2>&1 &
	trap 'kill $!' EXIT
	retry scrape
	grep -x 'node_textfile_scrape_error 0' /results/node_exporter.prom
	grep -x 'usrcache_ready 1' /results/node_exporter.prom
}

shows_a_guarded_process() {
	usrcache metrics >/results/in-a-job.prom
	grep -q '^usrcache_process_protected{.*} 1$' /results/in-a-job.prom
}

# The job is repeated, since a fast guest could finish it between two looks.
test_metrics_while_a_job_runs() {
	until [ -e /tmp/enough ]; do job usrcache run -- $MPI_STALE; done &
	trap 'touch /tmp/enough; wait' EXIT
	retry shows_a_guarded_process
}

test_metrics_without_the_module() {
	without_the_module
	usrcache metrics >/results/no-module.prom
}

run_cases "$@"
