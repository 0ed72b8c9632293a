# For: promtool test rules
rule_files: [alerts.yaml]
tests:
  - name: a hub that stands by or is gone is down, and a restart is not
    interval: 1m
    input_series:
      - {series: muster_hub_serving, values: 1 0 1 1 0 0 0 0 1 stale}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, member) (ALERTS{alertstate="firing"})', eval_time: 2m}
      - expr: *firing
        eval_time: 7m
        exp_samples: &down [{labels: '{alertname="MusterHubDown"}', value: 1}]
      - {expr: *firing, eval_time: 8m}
      - {expr: *firing, eval_time: 12m, exp_samples: *down}

  - name: only members in trouble are named
    interval: 1m
    input_series:
      - {series: muster_hub_serving, values: 1x70}
      - {series: muster_hub_failing_watches, values: 0x70}
      - {series: 'muster_member_condition{member="lost", condition="ReadyToJoin"}', values: 1x70}
      - {series: 'muster_member_condition{member="lost", condition="Healthy"}', values: 0x70}
      - {series: 'muster_member_condition{member="lost", condition="ConfigApplied"}', values: 0x70}
      - {series: 'muster_member_condition{member="new", condition="ReadyToJoin"}', values: 0x70}
      - {series: 'muster_member_condition{member="new", condition="Healthy"}', values: 0x70}
      - {series: 'muster_member_condition{member="typo", condition="ReadyToJoin"}', values: 1x70}
      - {series: 'muster_member_condition{member="typo", condition="Healthy"}', values: 1x70}
      - {series: 'muster_member_condition{member="typo", condition="ConfigApplied"}', values: 0x70}
      - series: 'muster_member_certificate_expiry_timestamp_seconds{member="lost"}'
        values: 2500000x70
      - series: 'muster_member_certificate_expiry_timestamp_seconds{member="typo"}'
        values: 2700000x70
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="MusterMemberUnhealthy", member="lost"}', value: 1}
          - {labels: '{alertname="MusterMemberCertificateExpiring", member="lost"}', value: 1}
          - {labels: '{alertname="MusterMemberConfigNotApplied", member="typo"}', value: 1}

  - name: failing watches and a lost session alert once they last
    interval: 1m
    input_series:
      - {series: muster_hub_serving, values: 1x15}
      - {series: muster_hub_failing_watches, values: 1x15}
      - {series: 'muster_agent_connected{pod="a"}', values: 0x15}
      - {series: 'muster_agent_connected{pod="b"}', values: 1x15}
      - {series: 'muster_agent_watch_failing{kind="pods"}', values: 1x15}
      - {series: 'muster_agent_watch_failing{kind="nodes"}', values: 0x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="MusterHubWatchFailing"}', value: 1}
          - {labels: '{alertname="MusterAgentDisconnected"}', value: 1}
          - {labels: '{alertname="MusterAgentWatchFailing"}', value: 1}
