SLOW_PEERS += build/peers/agents/ready build/peers/node-image.tar

# An npm cache with all that the agents' files install, for a mock registry to serve.
build/peers/agents/ready: $(wildcard agents/*.json)
	echo "==> Fetching the coding agents for the slow tests (about 2 minutes)"
	rm -rf $(@D) && mkdir -p $(@D)
	npm install --silent --ignore-scripts --no-audit --no-fund --cache $(@D)/cache --prefix $(@D)/tree \
		$$(jq -r '.install[]? | select(startswith("npm")) | split(" ")[-1]' $^)
	rm -r $(@D)/tree
	npm config get registry >$@

# It stands in for the image node:24. With no source of packages, apt needs no network.
build/peers/node-image.tar:
	command -v micromamba >/dev/null || \
		{ echo "The slow tests get Node with micromamba: install that first" >&2; exit 1; }
	echo "==> Making an image with Node for the slow tests (about a minute)"
	micromamba create --quiet --yes --prefix $(abspath $@.d)/node --override-channels \
		--channel conda-forge nodejs=24 >/dev/null
	$(SUDO) mmdebstrap --quiet --architectures=amd64 --variant=minbase --dpkgopt=force-unsafe-io \
		--include=ca-certificates,git,procps,python3,ripgrep \
		--customize-hook='cp -a $(abspath $@.d)/node "$$1/opt"' \
		--customize-hook=': >"$$1/etc/apt/sources.list"' bookworm - >$@
	rm -r $@.d
