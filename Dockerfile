# Any Debian-based image in which `python3 -m venv` gives Python 3.11 or later.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/skipjack
WORKDIR /source
COPY pyproject.toml constraints.txt README.md app.yml ./
COPY bot bot
COPY rules rules
RUN /opt/skipjack/bin/pip install --no-cache-dir -c constraints.txt . \
    && /opt/skipjack/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
# tini reaps the git processes that a killed analysis leaves behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home skipjack \
    && install --directory --owner skipjack --group skipjack --mode 0700 /data
COPY --from=build /opt/skipjack /opt/skipjack
ENV PATH=/opt/skipjack/bin:/usr/local/bin:/usr/bin:/bin \
    SKIPJACK_DATA_DIR=/data \
    SKIPJACK_HOST=0.0.0.0 \
    SKIPJACK_PORT=8080
USER 10001:10001
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ['SKIPJACK_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "-s", "--", "skipjack"]
CMD ["serve"]
