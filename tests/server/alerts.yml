# For `promtool test rules`. One sample a minute; each story turns at the second hour.
rule_files: [../../docs/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a deploy breaks the prefix
    interval: 1m
    input_series:
      - {series: 'cachetop_start_time_seconds{instance="a"}', values: 0x180}
      - {series: 'cachetop_requests{instance="a",service="bot"}', values: 0+10x180}
      - {series: 'cachetop_reported_prompt_tokens{instance="a",service="bot"}', values: 0+1000x180}
      - {series: 'cachetop_tokens{instance="a",service="bot",class="read"}', values: 0+900x120 108100+100x59}
      - {series: 'cachetop_spend_usd{instance="a",service="bot"}', values: 0+0.25x180}
      - {series: 'cachetop_wasted_usd{instance="a",service="bot",cause="system_changed"}', values: 0x120 0.1+0.1x59}
      - {series: 'cachetop_wasted_usd{instance="a",service="bot",cause="ttl_expired"}', values: 0+0.02x180}
    alert_rule_test:
      - {eval_time: 120m, alertname: CachetopHitRatioFell}
      - {eval_time: 120m, alertname: CachetopWasteRose}
      - eval_time: 150m
        alertname: CachetopHitRatioFell
        exp_alerts:
          - exp_labels: {service: bot, severity: warning}
            exp_annotations:
              summary: The prompt cache hit ratio of bot fell to 10%.
              description: Run `cachetop why --service 'bot' --since 1h` on a collector's database.
      - eval_time: 150m
        alertname: CachetopWasteRose
        exp_alerts:
          - exp_labels: {service: bot, cause: system_changed, severity: warning}
            exp_annotations:
              summary: bot wastes $6.00 an hour on system_changed.
              description: Run `cachetop why --service 'bot' --since 1h` on a collector's database.

  - name: a late line withdraws a miss
    interval: 1m
    input_series:
      - {series: 'cachetop_start_time_seconds{instance="a"}', values: 0x180}
      - {series: 'cachetop_spend_usd{instance="a",service="bot"}', values: 0+0.25x180}
      - {series: 'cachetop_wasted_usd{instance="a",service="bot",cause="unexplained"}', values: 500x120 499x59}
    promql_expr_test:
      - expr: max_over_time(service_cause:cachetop_wasted_usd:delta5m[2h]) > 0
        eval_time: 150m

  - name: a restart reads a costly backlog
    interval: 1m
    input_series:
      - {series: 'cachetop_start_time_seconds{instance="a"}', values: 0x120 7230x59}
      - {series: 'cachetop_requests{instance="a",service="bot"}', values: 0+10x120 90000+10x59}
      - {series: 'cachetop_reported_prompt_tokens{instance="a",service="bot"}', values: 0+1000x120 9e6+1000x59}
      - {series: 'cachetop_tokens{instance="a",service="bot",class="read"}', values: 0+900x120 2e5+900x59}
      - {series: 'cachetop_spend_usd{instance="a",service="bot"}', values: 0+0.25x120 900+0.25x59}
      - {series: 'cachetop_wasted_usd{instance="a",service="bot",cause="unexplained"}', values: 0x120 500x59}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[3h])', eval_time: 180m}

  - name: the history is pruned
    interval: 1m
    input_series:
      - {series: 'cachetop_start_time_seconds{instance="a"}', values: 0x180}
      - {series: 'cachetop_requests{instance="a",service="bot"}', values: 0+10x120 1160+10x59}
      - {series: 'cachetop_reported_prompt_tokens{instance="a",service="bot"}', values: 0+1000x120 116000+1000x59}
      - {series: 'cachetop_tokens{instance="a",service="bot",class="read"}', values: 0+900x120 103900+900x59}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[3h])', eval_time: 180m}
      - expr: round(100 * min_over_time(service:cachetop_hit_ratio:15m[1h]))
        eval_time: 150m
        exp_samples: [{labels: '{service="bot"}', value: 90}]
