# From the top of the repository:
#   docker build -f deploy/Dockerfile -t trunkline:0.1.0 .
#   docker build -f deploy/Dockerfile -t trunkline:0.1.0-stdio --target stdio .

# SQLite, the allocator and the TLS library are built from C, so this image must have a C compiler.
FROM rust:1.95-bookworm AS build
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/* \
    && rustup component add llvm-tools
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    deploy/build && cp target/guided/trunkline /trunkline

FROM node:24-bookworm-slim AS node

FROM python:3.13-slim-bookworm AS uv
RUN pip install --no-cache-dir uv==0.13.15

FROM debian:bookworm-slim AS base
# Debian drops a version once it is patched, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/trunkline trunkline
COPY --from=build /trunkline /usr/local/bin/trunkline
ENV HOME=/var/lib/trunkline \
    XDG_STATE_HOME=/var/lib \
    TRUNKLINE_CONFIG=/etc/trunkline/trunkline.yaml
WORKDIR /var/lib/trunkline
EXPOSE 8080 8081
# The image has no HTTP client but bash.
HEALTHCHECK --interval=10s --timeout=3s \
    CMD ["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/8081 && printf 'GET /readyz HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n' >&3 && head -n 1 <&3 | grep -q ' 200 '"]
# tini reaps what stdio servers leave behind, and passes SIGTERM to the gateway alone, so that it can drain.
ENTRYPOINT ["tini", "--", "trunkline"]
CMD ["serve", "--listen", "0.0.0.0:8080", "--admin-listen", "0.0.0.0:8081"]

# For upstreams that are started with npx or uvx.
FROM base AS stdio
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends git python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
COPY --from=uv /usr/local/bin/uv /usr/local/bin/uvx /usr/local/bin/
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
USER 10001:10001

FROM base AS gateway
USER 10001:10001
