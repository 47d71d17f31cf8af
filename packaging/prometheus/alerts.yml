# SPDX-License-Identifier: MIT
# Alerts on "usrcache metrics", which node_exporter's textfile collector reads from usrcache.prom.
# Name this file under rule_files in prometheus.yml.

groups:
  - name: usrcache
    rules:
      # Ten minutes leave time for a boot, or for loading a new module.
      - alert: UsrcacheModuleNotLoaded
        expr: usrcache_module_loaded == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Jobs on {{ $labels.instance }} run unguarded: usrcache's module is not loaded."
          description: "Run 'usrcache status' on the node, which gives the remedy."

      - alert: UsrcacheNotReady
        expr: usrcache_ready == 0 and usrcache_module_loaded == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "usrcache's module is loaded on {{ $labels.instance }}, but cannot be used."
          description: "Run 'usrcache status' on the node, which gives the remedy."

      - alert: UsrcacheUnguardedProcesses
        expr: increase(usrcache_unguarded_processes_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A cache of {{ $labels.runtime }} went unguarded on {{ $labels.instance }}: {{ $labels.reason }}."
          description: "That job may have moved stale bytes. 'usrcache report' explains the reason."

      - alert: UsrcacheStaleHitsPrevented
        expr: increase(usrcache_stale_hits_prevented_total[1h]) > 0
        labels:
          severity: info
        annotations:
          summary: "usrcache kept {{ $labels.runtime }} from using a stale registration on {{ $labels.instance }}."
          description: "That job was protected, but its runs without usrcache may have moved stale bytes."

      # node_exporter serves an old file for ever, which would keep the other alerts quiet.
      - alert: UsrcacheMetricsOutOfDate
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?usrcache\\.prom"} > 15 * 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "usrcache's metrics on {{ $labels.instance }} are more than 15 minutes old."
          description: "Check the job that writes 'usrcache metrics' to {{ $labels.file }}."
