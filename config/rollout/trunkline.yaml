# The platform team's file: who signs in, what is recorded, and the rules that bind every team.
# docs/rollout.md runs it on one machine, and says what to change for production.
listen: 127.0.0.1:8080
admin: {listen: "127.0.0.1:8081"}
state_dir: state

auth:
  login:
    issuer: http://127.0.0.1:9000
    client_id: gateway
    client_secret: ${CLIENT_SECRET}

console:
  admins: "'platform' in caller.groups"

audit:
  keep: 30d
  team: caller.department

approvals:
  wait: 0s # A call that needs approval returns at once, with a link to its request.

include:
  - {files: teams/*.yaml, delegated: true}

# With a `policy` here, nobody may use an upstream until a rule allows it. Each team's file does that for its own.
policy:
  - name: no-contractors-in-billing
    deny: {upstreams: billing}
    when: "'contractors' in caller.groups"

tests:
  - name: the company's rule wins over the team's
    claims: {sub: cam, groups: [support, contractors]}
    tool: billing__invoices
    expect: deny
