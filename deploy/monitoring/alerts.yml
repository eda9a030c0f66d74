# Prometheus alert rules. `critical` means that callers are failing now.
# Sums keep `job` and `namespace`, so that one Prometheus can watch several gateways.
# A share of calls leaves out those that were refused or cancelled, so that one caller's flood of them hides nothing.
groups:
  - name: trunkline
    rules:
      - alert: TrunklineDown
        # The only rules that assume anything of the scrape job are this and the next: its name holds "trunkline".
        expr: up{job=~".*trunkline.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: >-
            Read the end of its log. Exit status 2 is a bad config, and `trunkline check` names the line.
            If it runs, check that the admin listener is on an address that Prometheus can reach.

      - alert: TrunklineMissing
        expr: absent(up{job=~".*trunkline.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus knows of no gateway
          description: >-
            No pod exists, or none is discovered, so no other rule here can fire. Check the Deployment,
            the ServiceMonitor's labels, and that the scrape job has "trunkline" in its name.

      - alert: TrunklineUpstreamDown
        expr: max by (job, namespace, upstream) (trunkline_upstream_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No target of {{ $labels.upstream }} is in service"
          description: >-
            Its tools fail, unless it has a fallback. The status page shows its last error, and
            `trunkline check --connect` says how to fix it. It is put back by itself once it answers.

      - alert: TrunklineTargetDown
        expr: >-
          min by (job, namespace, upstream, target) (trunkline_upstream_up) == 0
          and on (job, namespace, upstream) max by (job, namespace, upstream) (trunkline_upstream_up) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} of {{ $labels.upstream }} is out of service"
          description: >-
            Other targets carry its load. The status page shows its last error. If only some gateway
            replicas see it as down, look at the network between them and the target.

      - alert: TrunklineCredentialRefused
        expr: max by (job, namespace, upstream, target) (trunkline_upstream_credential_refused) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} of {{ $labels.upstream }} refuses the gateway's credential"
          description: >-
            It still counts as in service, but calls to it fail. The status page shows what it, or its token
            endpoint, answered. Renew the token or `client_secret`, and test it with `trunkline check --connect`.

      - alert: TrunklineCallsFailing
        expr: >-
          sum by (job, namespace, upstream) (rate(trunkline_call_failures_total{fault="upstream", outcome=~"unavailable|timeout|outcome_unknown|too_large"}[5m]))
          / (sum by (job, namespace, upstream) (rate(trunkline_calls_total{upstream!="", outcome=~"ok|unavailable|timeout|outcome_unknown|too_large|tool_error|rpc_error|upstream_error"}[5m])) > 0.1) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.upstream }} get no answer"
          description: >-
            See the dashboard's outcomes. For `unavailable`, look at the upstream's health;
            for `timeout`, at its latency and `timeout`.
            A call that ended in `outcome_unknown` may have run: the audit log lists them.

      - alert: TrunklineGatewayFailing
        expr: >-
          sum by (job, namespace, instance) (rate(trunkline_call_failures_total{fault="gateway"}[5m]))
          / (sum by (job, namespace, instance) (rate(trunkline_calls_total{outcome=~"ok|unavailable|timeout|outcome_unknown|too_large|tool_error|rpc_error|upstream_error"}[5m])) > 0.1) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of calls through its own fault"
          description: >-
            It is at a limit, is out of file descriptors, can't write the audit file or reach Redis, or has
            panicked. The dashboard's overloads name the limit; for the rest, read its log.

      - alert: TrunklineToolErrors
        expr: >-
          sum by (job, namespace, upstream) (rate(trunkline_call_failures_total{fault="upstream", outcome=~"tool_error|rpc_error|upstream_error"}[10m]))
          / (sum by (job, namespace, upstream) (rate(trunkline_calls_total{upstream!="", outcome=~"ok|unavailable|timeout|outcome_unknown|too_large|tool_error|rpc_error|upstream_error"}[10m])) > 0.1) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.upstream }} answers {{ $value | humanizePercentage }} of calls with an error"
          description: >-
            The upstream is reached, and says no. Find the tool on the dashboard, and try it with `trunkline call`.
            If all tools fail, suspect the upstream's credentials; if one does, its arguments or its backend.

      - alert: TrunklineSlowCalls
        expr: >-
          histogram_quantile(0.95, sum by (job, namespace, upstream, le) (rate(trunkline_call_duration_seconds_bucket[10m]))) > 15
          and sum by (job, namespace, upstream) (rate(trunkline_call_duration_seconds_bucket{le="+Inf"}[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One call in twenty to {{ $labels.upstream }} takes over {{ $value | humanizeDuration }}"
          description: >-
            Look at the upstream's load, add a replica to its `url`, or cache its read-only tools.
            If its tools are slow by nature, leave it out of this rule.

      - alert: TrunklineUpstreamRestarting
        expr: increase(trunkline_upstream_restarts_total{process="shared"}[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The process of {{ $labels.upstream }} keeps exiting"
          description: >-
            The gateway's log has its exit status and its standard error, under the upstream's name.
            If it was killed by a signal, check the container's memory limit.

      - alert: TrunklineToolsMissing
        expr: max by (job, namespace, upstream, state) (trunkline_tools{state=~"withheld|dropped"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tools of {{ $labels.upstream }} are {{ $labels.state }}"
          description: >-
            A withheld tool is new or has changed: review it with `trunkline pin --check`, then accept it
            with `trunkline pin`. A dropped tool has a malformed definition, and the log says what is wrong.

      - alert: TrunklineRefusingLoad
        expr: sum by (job, namespace, limit) (rate(trunkline_overloads_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The gateway is full, and refuses requests at {{ $labels.limit }}"
          description: >-
            Look for a slow upstream that holds calls open. If the load is real, add replicas, or raise that key
            in the config and the memory limit with it. For `open_files`, raise the process's descriptor limit.

      - alert: TrunklineReloadFailed
        expr: trunkline_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't load {{ $labels.file }}"
          description: >-
            It still serves the last good config, but may not start again with this one. The status page shows
            the error. Fix the file before the next restart, and run `trunkline check` before you ship one.

      - alert: TrunklineKeyFetchFailing
        expr: >-
          increase(trunkline_key_fetches_total{result="error"}[15m]) > 0
          unless ignoring (result) increase(trunkline_key_fetches_total{result="ok"}[15m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't fetch an issuer's keys"
          description: >-
            Tokens signed with a key that it has not yet seen are refused. The log names the issuer:
            check that it is up, and that the gateway can reach it and trusts its certificate.

      - alert: TrunklineCredentialsFailing
        expr: sum by (job, namespace, upstream) (rate(trunkline_credential_fetches_total{result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The gateway can't get tokens for {{ $labels.upstream }}"
          description: >-
            Calls fail once the token in hand expires. The log has the token endpoint's answer;
            an expired or rotated `client_secret` is the usual cause.

      - alert: TrunklineHookFailing
        expr: >-
          sum by (job, namespace) (rate(trunkline_hook_requests_total{result="error"}[5m]))
          / sum by (job, namespace) (rate(trunkline_hook_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to hooks fail"
          description: >-
            Each call that it can't judge is denied. Check the hook's service, and raise its `timeout` if it is only slow.

      - alert: TrunklineAuditLinesDropped
        expr: increase(trunkline_audit_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is losing audit lines"
          description: >-
            Check the space and speed of the disk, or whatever reads standard output.
            With `audit.required: true`, the gateway refuses calls instead.

      - alert: TrunklineRedisDown
        expr: trunkline_redis_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't use Redis"
          description: >-
            Plain calls go on. Each replica counts rate limits alone, and jobs and questions work only on the
            replica that began them. The status page says why: Redis is out of reach, or refuses writes or scripts,
            as when it is full or demoted. The gateway reconnects by itself.

      - alert: TrunklineStoreDown
        expr: trunkline_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't reach its store"
          description: >-
            Those who are signed in carry on, but nobody can sign in or refresh a token, and this replica learns of
            no revocation. The status page says why: check PostgreSQL and the way to it, or SQLite's disk.
            The gateway reconnects by itself, but a replica that restarts now won't start.

      - alert: TrunklineDiscoveryDown
        expr: trunkline_discovery_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from {{ $labels.source }}"
          description: >-
            The last known Services or addresses still serve, but changes are missed, and a replica that restarts now
            starts without them. The log and `trunkline check --connect` say why: for Kubernetes, check the API server
            and the service account's role; for DNS, check that the name still has an address.

      - alert: TrunklineSignInsFailing
        # A share leaves out what is the user's or the client's doing, such as `access_denied` and `invalid_grant`.
        expr: >-
          label_replace(
          sum by (job, namespace) (rate(trunkline_sign_ins_total{result=~"server_error|temporarily_unavailable"}[5m]))
          / sum by (job, namespace) (rate(trunkline_sign_ins_total{result=~"ok|server_error|temporarily_unavailable"}[5m])),
          "step", "sign-ins", "", "") > 0.25
          or label_replace(
          sum by (job, namespace) (rate(trunkline_token_requests_total{result=~"server_error|temporarily_unavailable"}[5m]))
          / sum by (job, namespace) (rate(trunkline_token_requests_total{result=~"ok|server_error|temporarily_unavailable"}[5m])),
          "step", "token requests", "", "") > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.step }} fail through the gateway's or the provider's fault"
          description: >-
            Clients stop working as their tokens expire. For `temporarily_unavailable`, the provider or the store is
            down. For `server_error`, the log has the provider's answer; suspect an expired `auth.login.client_secret`.

      - alert: TrunklineOutOfFiles
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) trunkline_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors"
          description: >-
            Each connection, to a caller or an upstream, takes one. Raise the limit (`LimitNOFILE` under systemd), or add replicas.
