# The support team's file: a REST API, at which each person has a key of their own.
upstreams:
  tickets:
    type: rest
    url: http://127.0.0.1:9002
    user_secrets:
      key: {description: Your personal key for the ticket system}
    headers: {Authorization: "Bearer {{ secrets.key }}"}
    tools:
      mine:
        description: Lists the tickets that are assigned to you.
        request: {path: /my-tickets}

policy:
  - allow: {upstreams: tickets}
    when: "'support' in caller.groups"

tests:
  - name: tickets are for support alone
    claims: {sub: fay, groups: [finance-leads]}
    tool: tickets__mine
    expect: deny
