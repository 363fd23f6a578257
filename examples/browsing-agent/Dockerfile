# A sandbox that begins with Chromium running, for Playwright to drive through a `cdp` session
# (docs/ports.md). Chromium trusts the gateway without a flag.
#
#   airlock template build --allow mirror.example.com -m 2G \
#       --ready 'curl -fs localhost:9222/json/version' examples/browsing-agent
#
# In place of mirror.example.com, name the host that the base image's apt sources name.

ARG BASE=debian:bookworm-slim
FROM $BASE

ARG PACKAGES="ca-certificates chromium curl fonts-liberation"
RUN apt-get update && apt-get install -y --no-install-recommends $PACKAGES && apt-get clean
RUN useradd --create-home browser

USER browser
CMD ["chromium", "--headless", "--remote-debugging-port=9222", "--user-data-dir=/tmp/profile", \
     "--disable-gpu", "--disable-background-networking", "--no-first-run", "about:blank"]
