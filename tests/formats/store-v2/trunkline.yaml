state_dir: state
cluster: {secret: the-first-cluster-secret-of-32-bytes-or-more}
auth:
  api_keys: [{key: the-key-of-the-sample, sub: ann, claims: {email: ann@example.com, team: eng}}]
audit: {keep: 30d, team: caller.team, arguments: true}
approvals: {wait: 0s}
policy: [{allow: "*"}, {approve: a__refund, by: "approver.sub == 'fay'"}]
upstreams:
  a: {type: rest, url: "http://127.0.0.1:1", execute: /run, tools: {refund: {}}}
