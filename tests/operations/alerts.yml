# Cases for `promtool test rules`. Every alert has one named "ALERT fires when ...", which lists all that fires,
# and one named "ALERT stays quiet for ...", in which no alert fires at any time. monitoring.rs checks that.
rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - name: TrunklineDown fires when a replica stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="edge-trunkline-admin", instance="a"}', values: 1 0x39}
    promql_expr_test:
      - expr: &firing count by (alertname, instance, upstream, target, limit, file, source) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="TrunklineDown", instance="a"}', value: 1}

  - name: TrunklineDown stays quiet for a restart, or another program that is down
    interval: 1m
    input_series:
      - {series: 'up{job="edge-trunkline-admin", instance="a"}', values: 1x3 0 1x35}
      - {series: 'up{job="other"}', values: 0x40}
    promql_expr_test:
      - &never {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m, exp_samples: []}

  - name: TrunklineMissing fires when every replica is gone
    interval: 1m
    input_series:
      - {series: 'up{job="trunkline"}', values: 1 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TrunklineMissing"}', value: 1}

  - name: TrunklineMissing stays quiet for a gap while the only pod is replaced
    interval: 1m
    input_series:
      - {series: 'up{job="trunkline", instance="old"}', values: 1 1 stale}
      - {series: 'up{job="trunkline", instance="new"}', values: _ _ _ _ 1x36}
    promql_expr_test:
      - *never

  - name: TrunklineUpstreamDown fires when no target is in service
    interval: 1m
    input_series:
      - &alive {series: 'up{job="trunkline"}', values: 1x40}
      - {series: 'trunkline_upstream_up{upstream="a", target="1"}', values: 0x40}
      - {series: 'trunkline_upstream_up{upstream="a", target="2"}', values: 0x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TrunklineUpstreamDown", upstream="a"}', value: 1}

  - name: TrunklineUpstreamDown stays quiet for a blip, and one user's refused token
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_upstream_up{upstream="a", target="1"}', values: 1x10 0 1x28}
      - {series: 'trunkline_calls_total{upstream="a", outcome="upstream_error"}', values: 0+60x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="upstream_error", fault="caller"}', values: 0+60x40}
    promql_expr_test:
      - *never

  - name: TrunklineTargetDown fires when one target of two is out
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_upstream_up{upstream="a", target="1"}', values: 1x40}
      - {series: 'trunkline_upstream_up{upstream="a", target="2"}', values: 0x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TrunklineTargetDown", upstream="a", target="2"}', value: 1}

  - name: TrunklineTargetDown stays quiet for a rolling restart of the targets
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_upstream_up{upstream="a", target="1"}', values: 1x5 0x3 1x30}
      - {series: 'trunkline_upstream_up{upstream="a", target="2"}', values: 1x10 0x3 1x25}
    promql_expr_test:
      - *never

  - name: TrunklineCredentialRefused fires when a target in service refuses the gateway's credential
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_upstream_up{upstream="a", target="1"}', values: 1x40}
      - {series: 'trunkline_upstream_credential_refused{upstream="a", target="1"}', values: 1x20 0x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TrunklineCredentialRefused", upstream="a", target="1"}', value: 1}
      - {expr: *firing, eval_time: 22m, exp_samples: []}

  - name: TrunklineCredentialRefused stays quiet for one user's refused token, and a secret that is being rotated
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_upstream_up{upstream="a", target="1"}', values: 1x40}
      - {series: 'trunkline_upstream_credential_refused{upstream="a", target="1"}', values: 0x10 1 1 0x27}
      - {series: 'trunkline_credential_fetches_total{upstream="a", result="denied"}', values: 0+60x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="upstream_error"}', values: 0+60x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="upstream_error", fault="caller"}', values: 0+60x40}
    promql_expr_test:
      - *never

  - name: TrunklineCallsFailing fires when the upstream times out, even beside one user's flood of refused calls
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_calls_total{upstream="a", outcome="ok"}', values: 0+90x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="rate_limited"}', values: 0+6000x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="timeout"}', values: 0+10x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="timeout", fault="upstream"}', values: 0+10x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TrunklineCallsFailing", upstream="a"}', value: 1}

  - name: TrunklineCallsFailing stays quiet for one user is over their share, asks for too much and leaves questions open
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_calls_total{upstream="a", outcome="ok"}', values: 0+50x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="input_required"}', values: 0+50x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="unavailable"}', values: 0+500x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="unavailable", fault="caller"}', values: 0+500x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="too_large"}', values: 0+50x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="too_large", fault="caller"}', values: 0+50x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="timeout"}', values: 0+1x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="timeout", fault="upstream"}', values: 0+1x40}
    promql_expr_test:
      - *never

  - name: TrunklineCallsFailing stays quiet for a trickle of calls that time out
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_calls_total{upstream="a", outcome="timeout"}', values: 0+1x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="timeout", fault="upstream"}', values: 0+1x40}
    promql_expr_test:
      - *never

  - name: TrunklineGatewayFailing fires when one replica of two fails calls, and no upstream is blamed
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_calls_total{upstream="a", outcome="ok", instance="a"}', values: 0+90x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="ok", instance="b"}', values: 0+9000x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="unavailable", instance="a"}', values: 0+10x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="unavailable", fault="gateway", instance="a"}', values: 0+10x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TrunklineGatewayFailing", instance="a"}', value: 1}

  - name: TrunklineGatewayFailing stays quiet for one user who is over their share, and one bad moment
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_calls_total{upstream="a", outcome="ok", instance="a"}', values: 0+90x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="unavailable", instance="a"}', values: 0+500x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="unavailable", fault="caller", instance="a"}', values: 0+500x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="too_large", instance="a"}', values: 0x10 200x29}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="too_large", fault="gateway", instance="a"}', values: 0x10 200x29}
    promql_expr_test:
      - *never

  - name: TrunklineToolErrors fires when the upstream answers half of its calls with an error
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_calls_total{upstream="a", outcome="ok"}', values: 0+50x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="tool_error"}', values: 0+50x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="tool_error", fault="upstream"}', values: 0+50x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TrunklineToolErrors", upstream="a"}', value: 1}

  - name: TrunklineToolErrors stays quiet for one user's bad requests
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_calls_total{upstream="a", outcome="ok"}', values: 0+50x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="upstream_error"}', values: 0+200x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="upstream_error", fault="caller"}', values: 0+200x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="rpc_error"}', values: 0+200x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="rpc_error", fault="caller"}', values: 0+200x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="tool_error"}', values: 0+5x40}
      - {series: 'trunkline_call_failures_total{upstream="a", outcome="tool_error", fault="upstream"}', values: 0+5x40}
    promql_expr_test:
      - *never

  - name: TrunklineSlowCalls fires when a fifth of the calls are slow
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_call_duration_seconds_bucket{upstream="a", le="15"}', values: 0+80x40}
      - {series: 'trunkline_call_duration_seconds_bucket{upstream="a", le="60"}', values: 0+100x40}
      - {series: 'trunkline_call_duration_seconds_bucket{upstream="a", le="+Inf"}', values: 0+100x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TrunklineSlowCalls", upstream="a"}', value: 1}

  - name: TrunklineSlowCalls stays quiet for one user's slow calls, on a busy upstream and on an idle one
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_call_duration_seconds_bucket{upstream="busy", le="15"}', values: 0+99x40}
      - {series: 'trunkline_call_duration_seconds_bucket{upstream="busy", le="60"}', values: 0+100x40}
      - {series: 'trunkline_call_duration_seconds_bucket{upstream="busy", le="+Inf"}', values: 0+100x40}
      - {series: 'trunkline_call_duration_seconds_bucket{upstream="idle", le="15"}', values: 0+0x40}
      - {series: 'trunkline_call_duration_seconds_bucket{upstream="idle", le="60"}', values: 0+1x40}
      - {series: 'trunkline_call_duration_seconds_bucket{upstream="idle", le="+Inf"}', values: 0+1x40}
    promql_expr_test:
      - *never

  - name: TrunklineUpstreamRestarting fires when the shared process keeps exiting
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_upstream_restarts_total{upstream="a", process="shared"}', values: 0+1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TrunklineUpstreamRestarting", upstream="a"}', value: 1}

  - name: TrunklineUpstreamRestarting stays quiet for one user's own process that keeps exiting, and one exit of the shared one
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_upstream_restarts_total{upstream="a", process="caller"}', values: 0+5x40}
      - {series: 'trunkline_upstream_restarts_total{upstream="a", process="shared"}', values: 0x14 1x25}
    promql_expr_test:
      - *never

  - name: TrunklineToolsMissing fires when changed tools stay withheld
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_tools{upstream="a", state="withheld"}', values: 2x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TrunklineToolsMissing", upstream="a"}', value: 1}

  - name: TrunklineToolsMissing stays quiet for a change that is soon pinned
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_tools{upstream="a", state="withheld"}', values: 0x5 2x5 0x28}
      - {series: 'trunkline_tools{upstream="a", state="listed"}', values: 9x40}
    promql_expr_test:
      - *never

  - name: TrunklineRefusingLoad fires when the gateway is full
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_overloads_total{limit="max_in_flight"}', values: 0+60x20 1200x19}
      - {series: 'trunkline_refusals_total{limit="max_in_flight"}', values: 0+60x20 1200x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TrunklineRefusingLoad", limit="max_in_flight"}', value: 1}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: TrunklineRefusingLoad stays quiet for one user's oversized and over-share requests, and one burst
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_refusals_total{limit="max_request"}', values: 0+600x40}
      - {series: 'trunkline_refusals_total{limit="max_in_flight"}', values: 0+600x40}
      - {series: 'trunkline_overloads_total{limit="max_in_flight"}', values: 0x10 500x29}
    promql_expr_test:
      - *never

  - name: TrunklineReloadFailed fires when a file stays broken, for as long as it does
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_config_valid{instance="a", file="trunkline.yaml"}', values: 1x40}
      - {series: 'trunkline_config_valid{instance="a", file="conf.d/team.yaml"}', values: _ 0x35 stale}
      - {series: 'trunkline_config_reloads_total{instance="a", result="error"}', values: 0 1x39}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="TrunklineReloadFailed", instance="a", file="conf.d/team.yaml"}', value: 1}
      - {expr: *firing, eval_time: 39m, exp_samples: []}

  - name: TrunklineReloadFailed stays quiet for a typo that is fixed at once
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_config_valid{instance="a", file="trunkline.yaml"}', values: 1x10 0 0 1x27}
      - {series: 'trunkline_config_reloads_total{instance="a", result="error"}', values: 0x10 1x29}
    promql_expr_test:
      - *never

  - name: TrunklineKeyFetchFailing fires when the issuer's keys can't be fetched
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_key_fetches_total{instance="a", result="error"}', values: 0+1x20 20x19}
      - {series: 'trunkline_key_fetches_total{instance="a", result="ok"}', values: 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TrunklineKeyFetchFailing", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 40m, exp_samples: []}

  - name: TrunklineKeyFetchFailing stays quiet for one user's tokens of unknown keys, which set off fetches that mostly work
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_key_fetches_total{instance="a", result="error"}', values: 0x10 1x29}
      - {series: 'trunkline_key_fetches_total{instance="a", result="ok"}', values: 0+2x40}
      - {series: 'trunkline_auth_failures_total{instance="a"}', values: 0+600x40}
    promql_expr_test:
      - *never

  - name: TrunklineCredentialsFailing fires when the token endpoint keeps failing
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_credential_fetches_total{upstream="a", result="error"}', values: 0+1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TrunklineCredentialsFailing", upstream="a"}', value: 1}

  - name: TrunklineCredentialsFailing stays quiet for one user's invalid_grant, and one failed fetch
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_credential_fetches_total{upstream="a", result="denied"}', values: 0+60x40}
      - {series: 'trunkline_credential_fetches_total{upstream="a", result="error"}', values: 0x16 1x23}
    promql_expr_test:
      - *never

  - name: TrunklineHookFailing fires when a hook is down
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_hook_requests_total{result="error"}', values: 0+1x20 20x19}
      - {series: 'trunkline_hook_requests_total{result="allow"}', values: 9x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TrunklineHookFailing"}', value: 1}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: TrunklineHookFailing stays quiet for one user who is denied, or whose odd call trips the hook
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_hook_requests_total{result="allow"}', values: 0+100x40}
      - {series: 'trunkline_hook_requests_total{result="deny"}', values: 0+60x40}
      - {series: 'trunkline_hook_requests_total{result="error"}', values: 0+1x40}
    promql_expr_test:
      - *never

  - name: TrunklineAuditLinesDropped fires when lines are lost
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_audit_dropped_total{instance="a"}', values: 0x14 7x25}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TrunklineAuditLinesDropped", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: TrunklineAuditLinesDropped stays quiet for one user's flood of refused calls, long after a loss
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_audit_dropped_total{instance="a"}', values: 7x40}
      - {series: 'trunkline_calls_total{upstream="a", outcome="denied", instance="a"}', values: 0+6000x40}
    promql_expr_test:
      - *never

  - name: TrunklineRedisDown fires when a replica can't use Redis
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_redis_up{instance="a"}', values: 0x20 1x19}
      - {series: 'trunkline_redis_up{instance="b"}', values: 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="TrunklineRedisDown", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 22m, exp_samples: []}

  - name: TrunklineRedisDown stays quiet for a failover
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_redis_up{instance="a"}', values: 1x10 0 1x28}
    promql_expr_test:
      - *never

  - name: TrunklineStoreDown fires when a replica can't reach the store
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_store_up{instance="a"}', values: 0x20 1x19}
      - {series: 'trunkline_store_up{instance="b"}', values: 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="TrunklineStoreDown", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 22m, exp_samples: []}

  - name: TrunklineStoreDown stays quiet for a failover
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_store_up{instance="a"}', values: 1x10 0 1x28}
    promql_expr_test:
      - *never

  - name: TrunklineDiscoveryDown fires when one source stays out of reach
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_discovery_up{instance="a", source="kubernetes"}', values: 0x20 1x19}
      - {series: 'trunkline_discovery_up{instance="a", source="dns:graph"}', values: 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TrunklineDiscoveryDown", instance="a", source="kubernetes"}', value: 1}
      - {expr: *firing, eval_time: 22m, exp_samples: []}

  - name: TrunklineDiscoveryDown stays quiet for a restart of the API server
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_discovery_up{instance="a", source="kubernetes"}', values: 1x10 0x2 1x26}
    promql_expr_test:
      - *never

  - name: TrunklineSignInsFailing fires when the provider refuses the gateway, however well refreshes go
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_sign_ins_total{result="server_error"}', values: 0+1x20 20x19}
      - {series: 'trunkline_token_requests_total{result="ok"}', values: 0+100x40}
    promql_expr_test:
      - expr: &steps count by (alertname, step) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TrunklineSignInsFailing", step="sign-ins"}', value: 1}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: TrunklineSignInsFailing fires when refreshes fail, even beside a flood of bad ones
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_token_requests_total{result="temporarily_unavailable"}', values: 0+5x40}
      - {series: 'trunkline_token_requests_total{result="ok"}', values: 0+5x40}
      - {series: 'trunkline_token_requests_total{result="invalid_grant"}', values: 0+6000x40}
    promql_expr_test:
      - expr: *steps
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TrunklineSignInsFailing", step="token requests"}', value: 1}

  - name: TrunklineSignInsFailing stays quiet for users who are refused, clients with stale tokens, and a blip
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_sign_ins_total{result="access_denied"}', values: 0+20x40}
      - {series: 'trunkline_sign_ins_total{result="invalid_request"}', values: 0+20x40}
      - {series: 'trunkline_sign_ins_total{result="temporarily_unavailable"}', values: 0x10 5 10x28}
      - {series: 'trunkline_token_requests_total{result="ok"}', values: 0+20x40}
      - {series: 'trunkline_token_requests_total{result="invalid_grant"}', values: 0+600x40}
      - {series: 'trunkline_token_requests_total{result="temporarily_unavailable"}', values: 0+1x40}
    promql_expr_test:
      - *never

  - name: TrunklineOutOfFiles fires when descriptors stay scarce
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_build_info{instance="a"}', values: 1x40}
      - {series: 'process_open_fds{instance="a"}', values: 900x20 100x19}
      - {series: 'process_max_fds{instance="a"}', values: 1000x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TrunklineOutOfFiles", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 22m, exp_samples: []}

  - name: TrunklineOutOfFiles stays quiet for one user's burst of connections, or another program's descriptors
    interval: 1m
    input_series:
      - *alive
      - {series: 'trunkline_build_info{instance="a"}', values: 1x40}
      - {series: 'process_open_fds{instance="a"}', values: 100x10 900x2 100x26}
      - {series: 'process_max_fds{instance="a"}', values: 1000x40}
      - {series: 'process_open_fds{instance="other"}', values: 900x40}
      - {series: 'process_max_fds{instance="other"}', values: 1000x40}
    promql_expr_test:
      - *never
