groups:
  - name: warpmill
    rules:
      - alert: WarpmillLedgerUnreadable
        expr: warpmill_database_up == 0 or absent(warpmill_database_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The database or the metrics service is down.
      - alert: WarpmillQueueHasNoWorker
        expr: warpmill_backlog_kernels > 0 and warpmill_workers == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} has work and no worker.
      - alert: WarpmillQueueStalled
        expr: min_over_time(warpmill_backlog_kernels[15m]) > 0 and changes(warpmill_backlog_kernels[15m]) == 0 and warpmill_workers > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Queue {{ $labels.queue }} has workers and makes no progress. Run `warpmill status`.
      - alert: WarpmillLeasesExpiring
        expr: increase(warpmill_expired_leases_total[30m]) > 20
        labels: {severity: warning}
        annotations:
          summary: Workers of queue {{ $labels.queue }} keep vanishing in mid-chunk.
      - alert: WarpmillCardSetAside
        expr: warpmill_cards_set_aside > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A GPU keeps failing, and its worker has set it aside. Run `warpmill status`.
      - alert: WarpmillKernelsFailing
        expr: sum by (target) (delta(warpmill_rows{outcome="failed"}[1h])) > 0.01 * sum by (target) (delta(warpmill_rows[1h])) + 10
        labels: {severity: warning}
        annotations:
          summary: Over 1% of {{ $labels.target }} kernels fail. Run `warpmill failures`.
      # On sound machines about 3% of generated kernels mismatch, through Warp's own faults.
      - alert: WarpmillKernelsMismatching
        expr: sum by (target) (delta(warpmill_rows{outcome="mismatched"}[1h])) > 0.08 * sum by (target) (delta(warpmill_rows[1h])) + 10
        labels: {severity: warning}
        annotations:
          summary: Over 8% of {{ $labels.target }} kernels mismatch. Run `warpmill failures`.
