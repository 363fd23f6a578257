# What E2B's `base` has beyond the seed: Node and compilers.
FROM seed
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    build-essential nodejs npm pkg-config python3-dev \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
