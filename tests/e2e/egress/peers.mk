PEERS += build/peers/git-lfs
SLOW_PEERS += build/peers/s3/bin/minio build/peers/awscli/bin/aws

build/peers/git-lfs:
	echo "==> Fetching Git LFS for the tests (about 15 s)"
	$(UNPACK) --include=git-lfs bookworm - >$@.tar
	tar -xf $@.tar -C $(@D) --strip-components 3 --touch ./usr/bin/git-lfs && rm $@.tar

build/peers/awscli/bin/aws:
	echo "==> Fetching AWS's command line for the slow tests (about 40 s)"
	micromamba create --quiet --yes --prefix $(abspath build/peers/awscli) --override-channels \
		--channel conda-forge 'awscli>=2' >/dev/null
