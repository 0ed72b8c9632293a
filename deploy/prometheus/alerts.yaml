# Scrape port 8080 of the pods. The first group is for the hub's cluster, the second for a member.
groups:
  - name: muster-hub
    rules:
      - alert: MusterHubDown
        expr: absent(muster_hub_serving == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No hub is serving, so every member's status is out of date.
          action: kubectl -n muster-system logs deployment/muster-hub
      # With nothing serving, MusterHubDown says it all.
      - alert: MusterHubHasNoLeader
        expr: max(muster_hub_leading) == 0 and max(muster_hub_serving) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease, so joins, status and rollouts stand still.
          action: kubectl -n muster-system logs -l app.kubernetes.io/name=muster-hub --prefix
      - alert: MusterHubDatabaseDown
        expr: muster_hub_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot reach its database, so it cannot store or answer anything.
          action: kubectl -n muster-system logs -l app.kubernetes.io/name=muster-hub --prefix
      - alert: MusterHubWatchFailing
        expr: muster_hub_failing_watches > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The hub cannot watch its own cluster.
          action: kubectl -n muster-system logs deployment/muster-hub
      # Every replica exports every member, and one member is one alert.
      # A member that is suspended, or has yet to join, is not expected to be healthy.
      - alert: MusterMemberUnhealthy
        expr: >-
          min by (member) (muster_member_condition{condition="Healthy"}) == 0
          and on (member) muster_member_condition{condition="ReadyToJoin"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is out of contact, or cannot watch its cluster."
          action: muster describe {{ $labels.member }}
      - alert: MusterMemberConfigNotApplied
        expr: >-
          min by (member) (muster_member_condition{condition="ConfigApplied"}) == 0
          and on (member) muster_member_condition{condition="Healthy"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} does not run its current agent config."
          action: muster describe {{ $labels.member }}
      - alert: MusterMemberCertificateExpiring
        expr: >-
          max by (member) (muster_member_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} must connect within 30 days, or be enrolled again."
          action: muster describe {{ $labels.member }}
  - name: muster-agent
    rules:
      - alert: MusterAgentDisconnected
        expr: muster_agent_connected == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent has no session with its hub.
          action: kubectl -n muster-agent describe configmap standing
      - alert: MusterAgentWatchFailing
        expr: muster_agent_watch_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent cannot watch {{ $labels.kind }}.
          action: kubectl -n muster-agent logs deployment/muster-agent
