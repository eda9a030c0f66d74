# An agent that reads the web and private files, and can send mail. Secrets and hidden text never reach it. Once it has
# read both a web page and a file, its user must confirm whatever it sends out.
#
#   WEB_URL=... MAIL_URL=... FILES_DIR=... JWT_ISSUER=... JWT_AUDIENCE=... JWT_SECRET=... trunkline serve -c config/guarded.yaml

auth:
  jwt: {issuer: "${JWT_ISSUER}", audience: "${JWT_AUDIENCE}", secret: "${JWT_SECRET}"}

guards:
  - detect: [secrets, hidden_text]

upstreams:
  web:
    type: rest
    url: ${WEB_URL}
    # A page's address can carry data out too.
    labels: [untrusted, outward]
    tools:
      read:
        description: Reads a web page.
        params:
          page: {type: string, required: true}
        request: {path: "/{{ args.page }}"}
        cache: {ttl: 5m}
  files:
    command: mcp-server-filesystem
    args: ["${FILES_DIR}"]
    labels: [private]
  mail:
    type: rest
    url: ${MAIL_URL}
    labels: [outward]
    tools:
      send:
        description: Sends a message.
        params:
          to: {type: string, required: true}
          text: {type: string, required: true}
        request:
          path: /messages
          body: {to: "{{ args.to }}", text: "{{ args.text }}"}

policy:
  - allow: {upstreams: "*"}
  - confirm: "*"
    when_args: "'outward' in tool.labels && 'untrusted' in seen && 'private' in seen"
  # A prompt's arguments and a resource's URI can carry data too, and can't be confirmed.
  - deny: {prompts: "*", resources: "*"}
    when_args: "'outward' in tool.labels && 'untrusted' in seen && 'private' in seen"
