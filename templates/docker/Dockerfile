# Docker with Compose and Buildx. systemd starts it at every boot.
ARG BASE=debian:trixie-slim
FROM $BASE

ARG PACKAGES="apparmor ca-certificates curl dbus docker-buildx docker-cli docker-compose docker.io git iproute2 jq kmod less procps sudo systemd systemd-sysv"
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $PACKAGES \
 && apt-get clean

RUN useradd --create-home --shell /bin/bash --groups docker user \
 && echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user

# It comes before Debian's runc on the PATH of containerd and of the builder.
COPY --chmod=755 runc /usr/local/sbin/runc

CMD ["/sbin/init"]
