# For Prometheus's rule_files. The scrape job must be called "uctrace".
groups:
  - name: uctrace
    rules:
      - alert: UctraceJobHangs
        expr: increase(uctrace_jobs_total{verdict=~"deadlock|collective-mismatch|absent-rank"}[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "A job on {{ $labels.instance }} got the verdict {{ $labels.verdict }}."
          description: "See: uctrace-ctl list --failed --since 1h"
      - alert: UctraceFabricFailure
        expr: increase(uctrace_jobs_total{verdict="unreachable"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Ranks of a job on {{ $labels.instance }} could not reach each other."
          description: "See: uctrace-ctl summary --by host --since 1d --nodes HOSTLIST"
      - alert: UctraceManyJobsFail
        expr: >
          sum(increase(uctrace_jobs_total{verdict!~"healthy|inconclusive"}[1h]))
            > 10 + sum(increase(uctrace_jobs_total[1h])) / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "More than half of the last hour's jobs failed."
          description: "See: uctrace-ctl summary --by host --since 1h --nodes HOSTLIST"
      - alert: UctraceLosesDumps
        expr: increase(uctrace_dump_failures_total{cause="unwritable"}[30m]) > 0 or uctrace_held_dumps > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no room for dumps."
      - alert: UctraceBadSettings
        expr: uctrace_settings_valid == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its new settings."
          description: "See: uctraced --check-config"
      - alert: UctraceDown
        expr: up{job="uctrace"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "uctraced on {{ $labels.instance }} does not answer."
