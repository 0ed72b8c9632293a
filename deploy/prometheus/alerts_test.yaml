# For: promtool test rules
rule_files: [alerts.yaml]
tests:
  - name: a hub that stands by or is gone is down, and a restart is not
    interval: 1m
    input_series:
      - {series: muster_hub_serving, values: 1 0 1 1 0 0 0 0 1 stale}
      - {series: muster_hub_leading, values: 1 0 1 1 0 0 0 0 1 stale}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, member) (ALERTS{alertstate="firing"})', eval_time: 2m}
      - expr: *firing
        eval_time: 7m
        exp_samples: &down [{labels: '{alertname="MusterHubDown"}', value: 1}]
      - {expr: *firing, eval_time: 8m}
      - {expr: *firing, eval_time: 12m, exp_samples: *down}

  - name: replicas alert when none leads, and not when the Lease changes hands
    interval: 1m
    input_series:
      - {series: 'muster_hub_serving{pod="a"}', values: 1x12}
      - {series: 'muster_hub_serving{pod="b"}', values: 1x12}
      - {series: 'muster_hub_leading{pod="a"}', values: 1 0x11}
      - {series: 'muster_hub_leading{pod="b"}', values: 0 0 1 1 1 1 0x6}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - {expr: *firing, eval_time: 5m}
      - expr: *firing
        eval_time: 9m
        exp_samples: [{labels: '{alertname="MusterHubHasNoLeader"}', value: 1}]

  - name: the replica that stays without its database is named, and a restart is waited out
    interval: 1m
    input_series:
      - {series: muster_hub_serving, values: 1x6}
      - {series: 'muster_hub_database_up{pod="a"}', values: 1 0 1x4}
      - {series: 'muster_hub_database_up{pod="b"}', values: 1 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: count by (alertname, pod) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: '{alertname="MusterHubDatabaseDown", pod="b"}', value: 1}]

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

  - name: a member that two replicas export alerts once
    interval: 1m
    input_series:
      - {series: muster_hub_serving, values: 1x70}
      - {series: 'muster_member_condition{pod="a", member="x", condition="ReadyToJoin"}', values: 1x70}
      - {series: 'muster_member_condition{pod="a", member="x", condition="Healthy"}', values: 0x70}
      - {series: 'muster_member_condition{pod="a", member="y", condition="Healthy"}', values: 1x70}
      - {series: 'muster_member_condition{pod="a", member="y", condition="ConfigApplied"}', values: 0x70}
      - {series: 'muster_member_condition{pod="b", member="x", condition="ReadyToJoin"}', values: 1x70}
      - {series: 'muster_member_condition{pod="b", member="x", condition="Healthy"}', values: 0x70}
      - {series: 'muster_member_condition{pod="b", member="y", condition="Healthy"}', values: 1x70}
      - {series: 'muster_member_condition{pod="b", member="y", condition="ConfigApplied"}', values: 0x70}
      - {series: 'muster_member_certificate_expiry_timestamp_seconds{pod="a", member="x"}', values: 0x70}
      - {series: 'muster_member_certificate_expiry_timestamp_seconds{pod="b", member="x"}', values: 0x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="MusterMemberUnhealthy", member="x"}', value: 1}
          - {labels: '{alertname="MusterMemberCertificateExpiring", member="x"}', value: 1}
          - {labels: '{alertname="MusterMemberConfigNotApplied", member="y"}', value: 1}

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
