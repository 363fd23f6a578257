PEERS += build/peers/init.tar
SLOW_PEERS += build/peers/docker.tar

build/peers/init.tar:
	echo "==> Fetching a system with systemd for the tests (about 40 s)"
	$(SUDO) mmdebstrap --quiet --architectures=amd64 --variant=essential \
		--dpkgopt=force-unsafe-io --include=dbus,procps,systemd,systemd-sysv bookworm - >$@

# It has what the template installs, and no source of packages, so that it builds with no network.
build/peers/docker.tar: templates/docker/Dockerfile
	echo "==> Fetching Docker for the slow tests (about 2 minutes)"
	$(SUDO) mmdebstrap --quiet --architectures=amd64 --variant=minbase --dpkgopt=force-unsafe-io \
		--include="$$(sed -n 's/^ARG PACKAGES="\(.*\)"/\1/p' $<)" \
		--customize-hook=': >"$$1/etc/apt/sources.list"' trixie - >$@
