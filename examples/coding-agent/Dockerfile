# A sandbox for an agent that writes and runs code, as a user who may use sudo.
#
#   airlock template build --allow mirror.example.com -m 2G examples/coding-agent
#   airlock run --template coding-agent -it
#
# In place of mirror.example.com, name the host that the base image's apt sources name.

ARG BASE=debian:bookworm-slim
FROM $BASE

ARG PACKAGES="ca-certificates curl g++ git jq less make nodejs python3-venv ripgrep sudo"
RUN apt-get update && apt-get install -y --no-install-recommends $PACKAGES && apt-get clean

RUN <<END
set -e
useradd --create-home --shell /bin/bash agent
echo 'agent ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/agent
END

USER agent
WORKDIR /home/agent/work
RUN python3 -m venv ~/venv
ENV PATH=/home/agent/venv/bin:$PATH
CMD ["bash"]
