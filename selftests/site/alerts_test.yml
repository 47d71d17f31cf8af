# SPDX-License-Identifier: GPL-2.0-only
# For "promtool test rules". Each test has one node on which its alert fires, and others on which it must not.
rule_files:
  - ../../packaging/prometheus/alerts.yml
evaluation_interval: 1m

tests:
  - name: a missing module alerts once, and a reload does not
    interval: 1m
    input_series:
      - { series: 'usrcache_module_loaded{instance="missing"}', values: 0x20 }
      - { series: 'usrcache_ready{instance="missing"}', values: 0x20 }
      - { series: 'usrcache_module_loaded{instance="reloaded"}', values: 1x5 0x5 1x8 }
      - { series: 'usrcache_module_loaded{instance="well"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 9m, alertname: UsrcacheModuleNotLoaded }
      - { eval_time: 11m, alertname: UsrcacheNotReady }
      - eval_time: 11m
        alertname: UsrcacheModuleNotLoaded
        exp_alerts:
          - exp_labels: { instance: missing, severity: warning }
            exp_annotations:
              summary: "Jobs on missing run unguarded: usrcache's module is not loaded."
              description: "Run 'usrcache status' on the node, which gives the remedy."

  - name: a module that cannot be used
    interval: 1m
    input_series:
      - { series: 'usrcache_module_loaded{instance="broken"}', values: 1x20 }
      - { series: 'usrcache_ready{instance="broken"}', values: 0x20 }
      - { series: 'usrcache_module_loaded{instance="well"}', values: 1x20 }
      - { series: 'usrcache_ready{instance="well"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 9m, alertname: UsrcacheNotReady }
      - eval_time: 11m
        alertname: UsrcacheNotReady
        exp_alerts:
          - exp_labels: { instance: broken, severity: warning }
            exp_annotations:
              summary: "usrcache's module is loaded on broken, but cannot be used."
              description: "Run 'usrcache status' on the node, which gives the remedy."

  - name: one unguarded process alerts for an hour, and an old count or a reload does not
    interval: 1m
    input_series:
      - series: 'usrcache_unguarded_processes_total{instance="new",runtime="UCX",reason="limit"}'
        values: 0x9 1x80
      - series: 'usrcache_unguarded_processes_total{instance="old",runtime="UCX",reason="limit"}'
        values: 7x90
      - series: 'usrcache_unguarded_processes_total{instance="reloaded",runtime="UCX",reason="limit"}'
        values: 7x9 0x80
    alert_rule_test:
      - { eval_time: 9m, alertname: UsrcacheUnguardedProcesses }
      - eval_time: 60m
        alertname: UsrcacheUnguardedProcesses
        exp_alerts:
          - exp_labels: { instance: new, runtime: UCX, reason: limit, severity: warning }
            exp_annotations:
              summary: "A cache of UCX went unguarded on new: limit."
              description: "That job may have moved stale bytes. 'usrcache report' explains the reason."
      - { eval_time: 75m, alertname: UsrcacheUnguardedProcesses }

  - name: one stale hit alerts for an hour, and an old count or a reload does not
    interval: 1m
    input_series:
      - { series: 'usrcache_stale_hits_prevented_total{instance="new",runtime="UCX"}', values: 0x9 1x80 }
      - { series: 'usrcache_stale_hits_prevented_total{instance="old",runtime="UCX"}', values: 7x90 }
      - { series: 'usrcache_stale_hits_prevented_total{instance="reloaded",runtime="UCX"}', values: 7x9 0x80 }
    alert_rule_test:
      - { eval_time: 9m, alertname: UsrcacheStaleHitsPrevented }
      - eval_time: 60m
        alertname: UsrcacheStaleHitsPrevented
        exp_alerts:
          - exp_labels: { instance: new, runtime: UCX, severity: info }
            exp_annotations:
              summary: "usrcache kept UCX from using a stale registration on new."
              description: "That job was protected, but its runs without usrcache may have moved stale bytes."
      - { eval_time: 75m, alertname: UsrcacheStaleHitsPrevented }

  - name: a file that is no longer written alerts, and another program's does not
    interval: 1m
    input_series:
      - { series: 'node_textfile_mtime_seconds{instance="stopped",file="/text/usrcache.prom"}', values: 0x30 }
      - { series: 'node_textfile_mtime_seconds{instance="well",file="/text/usrcache.prom"}', values: 0+60x30 }
      - { series: 'node_textfile_mtime_seconds{instance="well",file="/text/apt.prom"}', values: 0x30 }
    alert_rule_test:
      - { eval_time: 19m, alertname: UsrcacheMetricsOutOfDate }
      - eval_time: 25m
        alertname: UsrcacheMetricsOutOfDate
        exp_alerts:
          - exp_labels: { instance: stopped, file: /text/usrcache.prom, severity: warning }
            exp_annotations:
              summary: "usrcache's metrics on stopped are more than 15 minutes old."
              description: "Check the job that writes 'usrcache metrics' to /text/usrcache.prom."
