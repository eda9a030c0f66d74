# The upstream of `v1`, with its prompts and instructions pinned too. It is served with the state in `v1`.
state_dir: state
pins: {path: trunkline.lock, cover: [prompts, instructions]}
upstreams:
  kept: {command: ./server}
