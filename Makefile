# A short front to Meson and the scripts. Each target installs what it lacks.

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
PYTHON := build/venv/bin/python
GUEST := $(addprefix build/guest/,vmlinux seed.img initramfs.cpio)

.NOTPARALLEL:
.PHONY: all image setup demo test test-kvm bench lint format unit e2e sanitized tools clean

all:
	@scripts/setup build
	@test -f build/build.ninja || meson setup build >/dev/null
	@ninja -C build

image: all
	@scripts/setup image
	@$(MAKE) --no-print-directory -s $(GUEST)

setup:
	@scripts/preflight
	@scripts/setup build image run

demo: setup image
	@scripts/demo

test: setup image lint unit e2e

test-kvm: setup image tools
	@$(SUDO) env AIRLOCK_TEST_FIRECRACKER="$(AIRLOCK_TEST_FIRECRACKER)" scripts/test-kvm $(ARGS)

bench: setup image tools
	$(SUDO) unshare --net $(PYTHON) -B -m bench

lint: all tools
	scripts/lint

format: tools
	scripts/lint --fix

unit: sanitized
	meson test -C build/sanitized --print-errorlogs

e2e: image sanitized tools
	$(SUDO) $(PYTHON) -B -m pytest $(ARGS)

sanitized: all
	@test -f build/sanitized/build.ninja || \
		meson setup build/sanitized -Db_sanitize=address,undefined -Db_lundef=false >/dev/null
	@ninja -C build/sanitized

tools:
	@scripts/setup test
	@$(MAKE) --no-print-directory -s build/venv/ready

clean:
	rm -rf build

build/venv/ready: tests/requirements.txt
	/usr/bin/python3 -m venv build/venv
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

build/guest/vmlinux: scripts/build-image
	echo "==> Fetching the guest's kernel (about 20 s)"
	$(SUDO) scripts/build-image kernel build/guest

build/guest/seed.img: scripts/build-image guest/seed.sh
	echo "==> Building the seed template (about a minute)"
	$(SUDO) scripts/build-image seed build/guest

build/guest/initramfs.cpio: build/airlock-agent build/guest/vmlinux
	scripts/build-image initramfs build/guest $<

$(GUEST): | build/guest
build/guest:
	mkdir -p $@
