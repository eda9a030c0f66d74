# Makes a release's files for a tag such as v0.1.0, and keeps them with the run. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  files:
    runs-on: ubuntu-24.04
    # The image that deploy/Dockerfile builds in. A binary built on the runner itself would need a newer glibc.
    container: rust:1.95-bookworm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the crate's version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" gateway/Cargo.toml
      - name: Install Python
        run: apt-get update && apt-get install -y --no-install-recommends python3-venv
      - name: Make the files
        run: deploy/release --out target/artifacts
      - name: Install the wheel, and run it
        run: |
          python3 -m venv /tmp/venv
          /tmp/venv/bin/pip install --no-index target/artifacts/*.whl
          /tmp/venv/bin/trunkline --version
      - uses: actions/upload-artifact@v5
        with:
          name: trunkline-linux-x86_64
          path: target/artifacts
          if-no-files-found: error
