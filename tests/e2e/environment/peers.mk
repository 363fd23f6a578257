SLOW_PEERS += $(addprefix build/peers/,mirror/Packages jdk.squashfs debian.tar)

# A flat apt repository with the listed packages and all that they depend on.
build/peers/mirror/Packages: tests/e2e/environment/packages.txt
	echo "==> Fetching Debian's common packages for the slow tests (about 2 minutes)"
	rm -rf $(@D) && mkdir $(@D)
	$(SUDO) mmdebstrap --quiet --architectures=amd64 --variant=extract \
		--include="$$(sed '/^#/d; s/ *|.*//' $< | xargs)" \
		--extract-hook='cp "$$1"/var/cache/apt/archives/*.deb $(@D)' bookworm /dev/null
	cd $(@D) && dpkg-scanpackages . >Packages 2>/dev/null

# Unlike Debian's, this JDK has a key store of its own.
build/peers/jdk.squashfs:
	command -v micromamba >/dev/null || \
		{ echo "The slow tests get a JDK with micromamba: install that first" >&2; exit 1; }
	echo "==> Fetching a JDK for the slow tests (about 30 s)"
	micromamba create --quiet --yes --no-deps --prefix $(abspath $@.d) --override-channels \
		--channel conda-forge openjdk=21 >/dev/null
	tar -cC $@.d/lib/jvm --exclude=jmods --exclude=src.zip . | \
		tar2sqfs --quiet --force --compressor zstd --comp-extra level=3 $@
	rm -r $@.d
