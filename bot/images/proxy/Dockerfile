# The proxy that is a coder's only way out. Aval writes its settings when it starts one: see runners/sandbox/proxy.py.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

COPY refused.txt /tmp/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
        python3 squid \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
    && mv /tmp/refused.txt /usr/share/squid/errors/templates/ERR_ACCESS_DENIED \
    && chmod 644 /usr/share/squid/errors/templates/ERR_ACCESS_DENIED
