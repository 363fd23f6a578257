PEERS += build/peers/e2b-cli/ready

# It runs on the JavaScript SDK's Node. Without that, the folder stays empty and the tests say so.
build/peers/e2b-cli/ready: tests/e2b/cli/package.json | build/peers/e2b-javascript/ready
	echo "==> Fetching E2B's CLI for the tests (about 20 s)"
	rm -rf $(@D) && mkdir -p $(@D) && cp $< $(@D)
	test ! -e build/peers/e2b-javascript/bin/node || \
		PATH="$(abspath build/peers/e2b-javascript/bin):$$PATH" \
		npm install --prefix $(@D) --silent --ignore-scripts --no-audit --no-fund
	touch $@
