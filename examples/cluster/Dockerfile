# Build from the repository's root: docker build --file examples/cluster/Dockerfile --tag reconcile:0.1.0 .
FROM python:3.13-slim

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home reconcile

WORKDIR /src
COPY pyproject.toml README.md ./
COPY reconciler reconciler
COPY schemas schemas
RUN pip install --no-cache-dir /src

USER 1000
WORKDIR /home/reconcile
EXPOSE 8019
ENTRYPOINT ["tini", "--", "reconcile"]
