PEERS += build/peers/git-lfs

build/peers/git-lfs:
	echo "==> Fetching Git LFS for the tests (about 15 s)"
	$(UNPACK) --include=git-lfs bookworm - >$@.tar
	tar -xf $@.tar -C $(@D) --strip-components 3 --touch ./usr/bin/git-lfs && rm $@.tar
