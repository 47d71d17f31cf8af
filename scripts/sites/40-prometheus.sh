# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The alert rules, and the metrics that they read.

# shellcheck source=selftests/site/prefix.sh
. "$TOP/selftests/site/prefix.sh"

PROMETHEUS=$(unpacked prometheus prometheus-node-exporter)/usr/bin
RULES=$BUILD/site/opt/usrcache/share/usrcache/alerts.yml
SCRAPED=$BUILD/site/scraped

# check_metrics FILE: promtool accepts an empty file too.
check_metrics() {
	grep -x 'usrcache_module_loaded [01]' "$1"
	"$PROMETHEUS/promtool" check metrics <"$1"
}

promtool_accepts_the_metrics() {
	check_metrics "$SCRAPED/in-a-job.prom"
	check_metrics "$SCRAPED/no-module.prom"
}

# On an idle node: increase() misses the first count of a series that does not start from 0.
rules_name_only_real_metrics() {
	local names name

	names=$(grep -oE '\b(usrcache|node)_[a-z_]+' "$RULES" | grep -vx node_exporter | sort -u)
	for name in $names; do
		echo "looking for $name"
		grep -qE "^${name}[{ ]" "$SCRAPED/node_exporter.prom"
	done
	grep -x 'usrcache_module_loaded 0' "$SCRAPED/no-module.prom"
}

rules_name_only_real_labels() {
	local names name

	# Prometheus adds "instance".
	names=$(grep -oE '[$]labels\.[a-z_]+' "$RULES" | cut -d. -f2 | grep -vx instance | sort -u)
	for name in $names; do
		echo "looking for $name"
		grep -qE "^(usrcache|node_textfile)_.*[{,]$name=" "$SCRAPED/node_exporter.prom"
	done
}

site_install
check "promtool check rules" "$PROMETHEUS/promtool" check rules --lint-fatal "$RULES"
check "promtool test rules" "$PROMETHEUS/promtool" test rules "$TOP/selftests/site/alerts_test.yml"
rm -rf "$SCRAPED"
suite "metrics through node_exporter" guest --results "$SCRAPED" \
	env PREFIX="$SITE_PREFIX" PROMETHEUS="$PROMETHEUS" "$TOP/selftests/site/metrics.sh"
check "promtool check metrics" promtool_accepts_the_metrics
check "the rules' metrics exist" rules_name_only_real_metrics
check "the rules' labels exist" rules_name_only_real_labels
