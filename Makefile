# A short front to Meson and the scripts. Each target installs what it lacks.

PREFIX ?= /usr/local
JOBS ?= 2
FIRST_RELEASE := e26a00c
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
PYTHON := build/venv/bin/python
GUEST := $(addprefix build/guest/,vmlinux modules.img seed.img initramfs.cpio)
PEERS := $(addprefix build/peers/,editors.tar node.squashfs promtool servers.tar \
	e2b-baseline/ready e2b-newest/ready e2b-javascript/ready mcp/ready)
CLUSTER_PEERS := $(addprefix build/peers/,s3/bin/minio pgbouncer-bookworm.tar pgbouncer-trixie.tar)
KUBERNETES := build/peers/kubernetes/ready build/peers/containerd/ready build/container.tar
E2E = $(SUDO) env AIRLOCK_TEST_CLUSTER=$(AIRLOCK_TEST_CLUSTER) $(PYTHON) -B -m pytest \
	-n $(JOBS) --dist loadfile
SLOW_PEERS := $(addprefix build/peers/,systemd.tar desktop.tar wheels/ready schemathesis/ready \
	release/ready)
UNPACK := $(SUDO) mmdebstrap --quiet --architectures=amd64 --variant=extract

# Warnings are errors in our own checks, and never in a user's build.
WERROR ?= false
test test-full test-slow test-kvm test-cluster bench: WERROR = true
lint lint-changed unit e2e sanitized peers: WERROR = true

.DELETE_ON_ERROR:
.NOTPARALLEL:
.PHONY: all configure image guest-image setup demo install uninstall deb clean
.PHONY: test test-full test-slow test-demo test-kvm test-cluster fuzz bench
.PHONY: lint lint-changed format unit e2e sanitized tools peers

all: configure
	@ninja -C build

configure:
	@scripts/setup build
	@test -f build/build.ninja || meson setup build >/dev/null
	@test -f build/werror-$(WERROR) || { rm -f build/werror-* && \
		meson configure build -Dwerror=$(WERROR) >/dev/null && touch build/werror-$(WERROR); }

image: all guest-image

# Of the release build, a guest needs only the agent.
guest-image: configure
	@ninja -C build airlock-agent
	@scripts/setup image
	@$(MAKE) --no-print-directory -s $(GUEST)

install: image
	@$(if $(DESTDIR),,scripts/setup run)
	@PREFIX="$(PREFIX)" DESTDIR="$(DESTDIR)" scripts/install

uninstall:
	@PREFIX="$(PREFIX)" DESTDIR="$(DESTDIR)" scripts/install --remove

deb: image
	@scripts/setup deb
	@scripts/build-deb build

setup:
	@scripts/preflight
	@scripts/setup build image run

demo: setup image
	@scripts/setup demo
	@scripts/demo

# CONTRIBUTING.md says which test belongs to which of these three tiers.
test: setup lint-changed unit guest-image peers
	$(E2E) -m main_path $(ARGS)

# The linters use the time in which the tests wait.
test-full: setup image sanitized peers
	nice -n 19 scripts/lint >build/lint.log 2>&1 & linters=$$!; \
	$(E2E) -m 'not main_path and not slow' $(ARGS); tests=$$?; \
	wait $$linters || { cat build/lint.log; exit 1; }; exit $$tests

test-slow: setup image sanitized tools peers deb
	@scripts/setup slow
	@$(MAKE) --no-print-directory -s $(SLOW_PEERS)
	$(SUDO) $(PYTHON) -B -m pytest -m slow $(ARGS)
	@$(if $(ARGS),,$(MAKE) --no-print-directory test-demo)

test-demo: setup
	@$(MAKE) --no-print-directory -s build/peers/debian-13.tar
	$(SUDO) tests/install/demo build/peers/debian-13.tar

test-kvm: setup image tools peers
	@$(SUDO) env AIRLOCK_TEST_FIRECRACKER="$(AIRLOCK_TEST_FIRECRACKER)" scripts/test-kvm $(ARGS)

test-cluster: setup image sanitized tools peers
	@$(MAKE) --no-print-directory -s $(CLUSTER_PEERS)
	@$(MAKE) --no-print-directory -s $(KUBERNETES) build/peers/release/ready
	$(SUDO) $(PYTHON) -B -m pytest -o testpaths=tests/cluster $(ARGS)

fuzz:
	@scripts/setup build fuzz
	@scripts/fuzz $(ARGS)

bench: setup image tools
	@scripts/setup bench
	@$(MAKE) --no-print-directory -s build/peers/servers.tar build/peers/runsc
ifneq ($(filter cluster moves placement,$(or $(ARGS),cluster)),)
	@$(MAKE) --no-print-directory -s $(CLUSTER_PEERS)
	@ninja -C build simulated-nodes
endif
	$(SUDO) unshare --net $(PYTHON) -B -m bench $(ARGS)

lint: configure tools
	scripts/lint

lint-changed: configure tools
	scripts/lint --changed

format: sanitized tools
	scripts/lint --fix
	build/sanitized/openapi-document | build/venv/bin/python -B scripts/api_reference.py >build/api-reference.md
	mv build/api-reference.md docs/api-reference.md

# The longest of these tests only wait for time-outs, so more of them run than there are cores.
unit: sanitized
	@scripts/setup image
	@$(MAKE) --no-print-directory -s build/peers/servers.tar
	meson test -C build/sanitized --print-errorlogs --num-processes 4

e2e: image sanitized tools peers
	$(E2E) $(ARGS)

sanitized: configure
	@test -f build/sanitized/build.ninja || \
		meson setup build/sanitized -Db_sanitize=address,undefined -Db_lundef=false \
		-Db_lto=false -Dwerror=true >/dev/null
	@ninja -C build/sanitized

tools:
	@scripts/setup test
	@$(MAKE) --no-print-directory -s build/venv/ready

peers: tools
	@scripts/setup image
	@$(MAKE) --no-print-directory -s $(PEERS)

clean:
	test ! -d build/container.tar.layers || $(SUDO) rm -rf build/container.tar.layers
	rm -rf build console/node_modules

build/venv/ready: tests/requirements.txt
	/usr/bin/python3 -m venv build/venv
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

build/guest/vmlinux: scripts/build-image
	echo "==> Fetching the guest's kernel (about 20 s)"
	$(SUDO) scripts/build-image kernel build/guest

build/guest/tools.tar: scripts/build-image | build/guest
	echo "==> Fetching the guest's SSH server and git (about 10 s)"
	$(SUDO) scripts/build-image tools build/guest

build/guest/modules.img: build/guest/vmlinux build/guest/tools.tar $(wildcard guest/tools/*)
	$(SUDO) scripts/build-image modules build/guest

build/guest/seed.img: scripts/build-image guest/seed.sh
	echo "==> Building the seed template (about a minute)"
	$(SUDO) scripts/build-image seed build/guest

build/guest/initramfs.cpio: build/airlock-agent build/guest/vmlinux
	scripts/build-image initramfs build/guest $<

# An image, because an emulated guest would take minutes to unpack npm's files.
build/peers/node.squashfs:
	echo "==> Fetching Node for the tests (about 30 s)"
	$(UNPACK) --include=nodejs,npm bookworm - >$@.tar
	tar2sqfs --quiet --force --compressor zstd --comp-extra level=3 $@ <$@.tar
	rm $@.tar

build/peers/editors.tar:
	echo "==> Fetching vim and top for the tests (about 10 s)"
	$(UNPACK) --include=procps,vim-tiny bookworm - >$@.all
	mkdir $@.d && tar -xf $@.all -C $@.d --wildcards ./usr/bin/top ./usr/bin/vim.tiny '*/libproc2.*'
	tar -cf $@ -C $@.d . && rm -r $@.all $@.d

# Unpacked rather than installed, which would start their services on this machine.
build/peers/servers.tar:
	echo "==> Fetching servers for the tests and the benchmark (about 30 s)"
	$(UNPACK) \
		--include=busybox-static,dash,docker-registry,haproxy,nginx,openssh-server,postgresql-15 bookworm - >$@

# Debian 13's carries prepared statements from one session to the next, and Debian 12's does not.
build/peers/pgbouncer-%.tar: | build/peers
	echo "==> Fetching PgBouncer for the cluster's tests (about 20 s)"
	$(UNPACK) --include=base-files,pgbouncer $* - >$@

build/peers/s3/bin/minio: | build/peers
	command -v micromamba >/dev/null || \
		{ echo "The cluster's tests get MinIO with micromamba: install that first" >&2; exit 1; }
	echo "==> Fetching MinIO for the cluster's tests (about 20 s)"
	micromamba create --quiet --yes --prefix $(abspath build/peers/s3) --override-channels \
		--channel conda-forge minio-server=2025.01.20.14.49.07 >/dev/null

build/peers/kubernetes/ready: | build/peers
	command -v micromamba >/dev/null || \
		{ echo "The cluster's tests get Kubernetes with micromamba: install that first" >&2; exit 1; }
	echo "==> Fetching Kubernetes and Helm for the cluster's tests (about 30 s)"
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge kubernetes-server=1.34.3 kubernetes-client=1.34.3 \
		kubernetes-helm=4.2.0 etcd=3.4.16 >/dev/null
	touch $@

build/peers/containerd/ready: | build/peers
	echo "==> Fetching containerd for the cluster's tests (about 20 s)"
	mkdir -p $(@D)
	$(UNPACK) --include=containerd,containernetworking-plugins,runc bookworm - >$@.tar
	tar -xf $@.tar -C $(@D) --wildcards './usr/bin/containerd*' ./usr/bin/ctr ./usr/sbin/runc ./usr/lib/cni
	rm $@.tar && touch $@

build/peers/debian.tar: | build/peers
	$(SUDO) mmdebstrap --quiet --architectures=amd64 --variant=minbase bookworm - >$@

build/peers/debian-13.tar: | build/peers
	echo "==> Fetching Debian 13 to try the demo in (about 30 s)"
	$(SUDO) mmdebstrap --quiet --architectures=amd64 --variant=minbase --include=make,sudo \
		--dpkgopt=force-unsafe-io trixie - >$@

build/container.tar: build/peers/debian.tar deploy/Containerfile meson.build scripts/setup \
		scripts/build-image console/bundle console/package-lock.json \
		$(shell find agents console/src guest src templates -type f)
	echo "==> Building the container image (about 5 minutes at first)"
	$(SUDO) tests/cluster/build-container $< $@

# Its guests have its own agent, and today's kernel and seed.
build/peers/release/ready: | build/peers
	echo "==> Building the first release, to upgrade from (about 2 minutes)"
	rm -rf $(@D) && mkdir -p $(@D) && git archive $(FIRST_RELEASE) | tar -x -C $(@D)
	meson setup $(@D)/build $(@D) -Dwerror=false -Db_lto=false -Doptimization=1 >/dev/null
	ninja -C $(@D)/build $(addprefix airlock,-agent -gateway -imager -launcher) airlock >/dev/null
	cp -r --sparse=always build/guest/. $(@D)/build/guest
	$(@D)/scripts/build-image initramfs $(@D)/build/guest $(@D)/build/airlock-agent
	touch $@

build/peers/promtool:
	echo "==> Fetching promtool for the tests (about 15 s)"
	$(UNPACK) --include=prometheus bookworm - >$@.tar
	tar -xf $@.tar -C $(@D) --strip-components 3 --touch ./usr/bin/promtool && rm $@.tar

build/peers/systemd.tar: deploy/debian/control meson.build src/meson.build | build/peers
	echo "==> Making a Debian system to install the package in (about 2 minutes)"
	$(SUDO) tests/install/make-root "$$(dpkg-deb --field \
		build/airlock_$$(build/airlock --version | cut -d ' ' -f 2)_amd64.deb Depends)" >$@

# Unpacked too: its package would set itself up as a runtime of this machine's Docker.
build/peers/runsc:
	echo "==> Fetching gVisor for the benchmark (about 10 s)"
	$(UNPACK) --include=runsc bookworm - >$@.tar
	tar -xf $@.tar -C $(@D) --strip-components 3 --touch ./usr/bin/runsc && rm $@.tar

# It has what the examples install, and no source of packages, so that they build with no network.
build/peers/desktop.tar: $(wildcard examples/*/Dockerfile)
	echo "==> Fetching Chromium and Podman for the slow tests (about 3 minutes)"
	$(SUDO) mmdebstrap --quiet --architectures=amd64 --variant=minbase \
		--include="crun nftables podman $$(sed -n 's/^ARG PACKAGES="\(.*\)"/\1/p' $^ | xargs)" \
		--customize-hook=': >"$$1/etc/apt/sources.list"' bookworm - >$@

build/peers/e2b-%/ready: tests/e2b/requirements-%.txt
	echo "==> Fetching E2B's $* Python SDK for the tests (about 20 s)"
	/usr/bin/python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet -r $<
	touch $@

build/peers/mcp/ready build/peers/schemathesis/ready: build/peers/%/ready: tests/%/requirements.txt
	echo "==> Fetching Python's $* for the tests (about 20 s)"
	/usr/bin/python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet -r $<
	touch $@

build/peers/e2b-javascript/ready: tests/e2b/javascript/package.json tests/e2b/javascript/install
	tests/e2b/javascript/install $(@D)
	touch $@

# For the seed's Python, whichever this machine has.
build/peers/wheels/ready: templates/code-interpreter-v1/requirements.txt
	echo "==> Fetching the code interpreter's packages for the slow tests (about 30 s)"
	$(PYTHON) -m pip download --quiet --python-version 3.11 --only-binary :all: -d $(@D) -r $<
	touch $@

# A feature's tests add what they fetch to PEERS or SLOW_PEERS.
include $(wildcard tests/e2e/*/peers.mk)

$(GUEST): | build/guest
$(PEERS) $(SLOW_PEERS) build/peers/runsc: | build/peers
build/guest build/peers:
	mkdir -p $@
