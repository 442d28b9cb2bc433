# The npm package. `make node` builds it into build/node and links it into node_modules, where
# examples, tests and benchmarks find it by name.
BUILDS += node
LINTS += lint-js
TESTS += test-node
DISTS += dist-node
NODE_MATRIX := 20 24
NPM_INSTALL := npm install --ignore-scripts --no-audit --no-fund --loglevel=error
NODE_TESTS = --test --test-concurrency=3 --test-reporter=spec tests/node/*.test.mjs
.PHONY: node lint-js test-node test-node-setup test-node-git matrix-node dist-node

# Without scripts, since this package's own `prepare` would make a release build.
node_modules/.stamp: package.json
	$(NPM_INSTALL)
	ln -sfn .. node_modules/ferrule-mcp
	touch $@

tests/node/node_modules/.stamp: tests/node/package.json
	cd tests/node && $(NPM_INSTALL)
	touch $@

node: cargo node_modules/.stamp
	node bindings-node/scripts/build.mjs

lint-js: node_modules/.stamp
	node_modules/.bin/biome check --error-on-warnings
	node_modules/.bin/tsc --project bindings-node

test-node-setup: node node-modules tests/node/node_modules/.stamp
test-node: test-node-setup
	node $(NODE_TESTS)

# Installs the last commit from its git URL, which compiles the addon again.
test-node-git:
	node --test-reporter=spec tests/node/git-install.mjs

build/node-%/bin/node:
	micromamba create -y -q -p $(CURDIR)/build/node-$* -c conda-forge nodejs=$*

matrix-node: test-node-setup $(NODE_MATRIX:%=build/node-%/bin/node)
	for version in $(NODE_MATRIX); do PATH=$(CURDIR)/build/node-$$version/bin:$$PATH node $(NODE_TESTS) || exit 1; done

dist-node: node_modules/.stamp
	PROFILE=$(or $(DIST_PROFILE),release) node bindings-node/scripts/build.mjs --cargo
	node bindings-node/scripts/pack.mjs dist
