# The standard coder image. Aval runs it as 1000:1000 on a read-only root, with HOME on a tmpfs.
# Build it with `aval image build`, which downloads requirements.txt into wheels/ first.
# The settings come first: on some storage drivers each line reads the whole image so far.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

ENV LANG=C.UTF-8 \
    PATH=/home/aval/.local/bin:${PATH} \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    NPM_CONFIG_UPDATE_NOTIFIER=false
RUN useradd --uid 1000 --create-home --shell /bin/bash aval
WORKDIR /home/aval
CMD ["bash"]
COPY wheels /tmp/wheels

# Without Debian's marker, a project's plain `pip install` works, and lands in HOME.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
        bash ca-certificates curl g++ gcc git libc6-dev make nodejs npm patch procps \
        python-is-python3 python3 python3-dev python3-pip python3-venv ripgrep \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /usr/lib/python3*/EXTERNALLY-MANAGED \
    && pip install --no-index --no-cache-dir --ignore-installed --root-user-action=ignore /tmp/wheels/*.whl \
    && rm -r /tmp/wheels

USER 1000:1000
