state_dir: state
cluster: {secret: the-first-cluster-secret-of-32-bytes-or-more}
auth:
  api_keys: [{key: the-key-of-the-sample, sub: ann, claims: {email: ann@example.com, team: eng}}]
audit: {keep: 30d, team: caller.team, arguments: true}
policy: [{allow: "*"}, {deny: a__refund, when_args: "args.amount > 0"}]
upstreams:
  a: {type: rest, url: "http://127.0.0.1:1", execute: /run, tools: {refund: {}}}
console: {}
