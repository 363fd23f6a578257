PEERS += build/peers/e2b-cli/ready
SLOW_PEERS += $(addprefix build/peers/,e2b-desktop/ready harbor/ready xfce.tar)

# It runs on the JavaScript SDK's Node. Without that, the folder stays empty and the tests say so.
build/peers/e2b-cli/ready: tests/e2b/cli/package.json | build/peers/e2b-javascript/ready
	echo "==> Fetching E2B's CLI for the tests (about 20 s)"
	rm -rf $(@D) && mkdir -p $(@D) && cp $< $(@D)
	test ! -e build/peers/e2b-javascript/bin/node || \
		PATH="$(abspath build/peers/e2b-javascript/bin):$$PATH" \
		npm install --prefix $(@D) --silent --ignore-scripts --no-audit --no-fund
	touch $@

# Harbor needs a newer Python than Debian 12 has.
build/peers/harbor/ready: tests/e2b/requirements-harbor.txt
	command -v micromamba >/dev/null || \
		{ echo "The slow tests get Harbor's Python with micromamba: install that first" >&2; exit 1; }
	echo "==> Fetching Harbor for the slow tests (about 2 minutes)"
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge python=3.12 pip >/dev/null
	$(@D)/bin/python -m pip install --quiet --no-compile --root-user-action ignore -r $<
	touch $@

# It has the desktop's packages already, which an emulated guest would take very long to install.
build/peers/xfce.tar: templates/desktop/packages.txt
	echo "==> Fetching Xfce for the slow tests (about 3 minutes)"
	$(SUDO) mmdebstrap --quiet --architectures=amd64 --variant=minbase \
		--include="$$(xargs <$<)" --dpkgopt=force-unsafe-io \
		--customize-hook='chroot "$$1" useradd --create-home --shell /bin/bash user' \
		--customize-hook=': >"$$1/etc/apt/sources.list"' bookworm - >$@
