# The billing team's file: an MCP server, and who may use it.
upstreams:
  billing:
    url: http://127.0.0.1:9001/mcp
    headers: {Authorization: "Bearer ${TEAM_BILLING__TOKEN}"}

policy:
  - allow: {upstreams: billing}
    when: "'support' in caller.groups || 'finance-leads' in caller.groups"
  - name: large-refunds
    approve: billing__refund
    when_args: args.amount > 500
    by: "'finance-leads' in approver.groups"
    message: A refund over 500 needs a finance lead.

tests:
  - name: a small refund goes through
    claims: {sub: ann, groups: [support]}
    tool: billing__refund
    args: {invoice: INV-1, amount: 40}
    expect: allow
  - name: a large refund waits
    claims: {sub: ann, groups: [support]}
    tool: billing__refund
    args: {invoice: INV-1, amount: 900}
    expect: approve
