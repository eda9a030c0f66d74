# The demo's config. Save a change here, and the running demo takes it. The file is deleted when the demo ends.
state_dir: state

auth:
  jwt:
    - {issuer: trunkline-demo, audience: trunkline-demo, secret: "SECRET"}
  issued_keys: {}

console:
  admins: "'platform' in caller.groups"

audit:
  keep: 7d
  team: caller.department
  arguments: billing__*

policy:
  - allow: "*"
  - name: reports-stay-out-of-billing
    deny: billing__*
    when: "'reports' in caller.groups"
  - name: large-refunds
    approve: billing__refund
    when_args: args.amount > 500
    by: "'finance-leads' in approver.groups"
    message: A refund over 500 needs a finance lead.

upstreams:
  weather:
    url: WEATHER/mcp
    fallback: weather_direct
    health: {interval: 1s}
    tools:
      "*": {category: Weather}
      cities: {cache: {ttl: 30s}}
  weather_direct:
    type: rest
    url: BACKEND
    execute: /execute-tool
    health: {path: /health}
    expose: []
  notes:
    url: BACKEND/notes/mcp
    tools:
      "*": {category: Notes}
  billing:
    url: BACKEND/billing/mcp
    tools:
      "*": {category: Billing}
