# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: warpmill_database_up, values: 1x40 0x10}
      - {series: warpmill_cards_set_aside, values: 1x50}
      - {series: 'warpmill_backlog_kernels{queue="cpu"}', values: 900x50}
      - {series: 'warpmill_workers{queue="cpu"}', values: 2x50}
      - {series: 'warpmill_backlog_kernels{queue="gpu"}', values: 900x50}
      - {series: 'warpmill_workers{queue="gpu"}', values: 0x50}
      - {series: 'warpmill_expired_leases_total{queue="cpu"}', values: 0+1x50}
      - {series: 'warpmill_rows{target="cpu", outcome="passed"}', values: 0+100x50}
      - {series: 'warpmill_rows{target="cpu", outcome="failed"}', values: 0+5x50}
      - {series: 'warpmill_rows{target="cuda", outcome="passed"}', values: 0+100x50}
      - {series: 'warpmill_rows{target="cuda", outcome="failed"}', values: 3x50}
      - {series: 'warpmill_rows{target="cpu", outcome="mismatched"}', values: 0x10 0+20x40}
      # As many as on sound machines.
      - {series: 'warpmill_rows{target="cuda", outcome="mismatched"}', values: 0+4x50}
    promql_expr_test:
      - expr: count by (alertname, queue, target) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="WarpmillKernelsFailing", target="cpu"}', value: 1}
      - expr: count by (alertname, queue, target) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="WarpmillLedgerUnreadable"}', value: 1}
          - {labels: '{alertname="WarpmillCardSetAside"}', value: 1}
          - {labels: '{alertname="WarpmillQueueHasNoWorker", queue="gpu"}', value: 1}
          - {labels: '{alertname="WarpmillQueueStalled", queue="cpu"}', value: 1}
          - {labels: '{alertname="WarpmillLeasesExpiring", queue="cpu"}', value: 1}
          - {labels: '{alertname="WarpmillKernelsFailing", target="cpu"}', value: 1}
          - {labels: '{alertname="WarpmillKernelsMismatching", target="cpu"}', value: 1}
