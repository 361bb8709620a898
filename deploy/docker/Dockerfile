# From the top of the repository: docker build -f deploy/docker/Dockerfile -t prerenderd .
FROM debian:12-slim AS build
WORKDIR /src
COPY deploy/install-packages.sh deploy/packages.txt deploy/
RUN deploy/install-packages.sh build package
COPY . .
RUN deploy/build-package.sh

FROM debian:12-slim
# A fixed id, so that volumes and runAsNonRoot can name it. PostgreSQL's package makes no cluster of its own.
RUN --mount=from=build,source=/src/build/release,target=/packages \
    useradd --uid 10001 --user-group --home-dir /var/lib/prerenderd --shell /usr/sbin/nologin prerenderd \
    && install -d -m 0700 -o prerenderd -g prerenderd /var/lib/prerenderd \
    && mkdir /etc/postgresql-common \
    && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
       tini systemd-standalone-sysusers /packages/prerenderd_*.deb \
    && rm -rf /var/lib/apt/lists/*

# Listening beyond loopback needs PRERENDERD_SERVE__TOKEN and PRERENDERD_ADMIN__TOKEN.
ENV PRERENDERD_SERVE__LISTEN=0.0.0.0:3000 \
    PRERENDERD_ADMIN__LISTEN=0.0.0.0:3001 \
    STATE_DIRECTORY=/var/lib/prerenderd
USER 10001:10001
VOLUME /var/lib/prerenderd
EXPOSE 3000 3001
HEALTHCHECK --start-period=2m CMD ["bash", "-c", \
    "exec 3<>/dev/tcp/127.0.0.1/3001 && printf 'GET /healthz HTTP/1.0\\r\\n\\r\\n' >&3 && grep -q '^HTTP/1.. 200' <&3"]
ENTRYPOINT ["tini", "--", "prerenderd"]
CMD ["run"]
