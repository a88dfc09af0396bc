# PG=15|16|17|18 picks a server that `make setup` installs. PG_CONFIG=<path> picks any other.
export PG PG_CONFIG DESTDIR

.PHONY: all setup install installcheck test test-unit test-regress test-server test-property
.PHONY: bench demo lint clean
.NOTPARALLEL:

all:
	@scripts/build

setup:
	@scripts/setup

install: all
	scripts/install

# Tests the installed extension on the running server that PGHOST and the like point to.
installcheck:
	PGOPTIONS="$$PGOPTIONS -c session_preload_libraries=pg_orprune" scripts/regress $(REGRESS)

test: test-unit test-regress test-server test-property

test-unit: setup
	scripts/cargo test --lib

# REGRESS="a b" runs only sql/a.sql and sql/b.sql.
test-regress:
	scripts/with-server scripts/regress $(REGRESS)

# TEST=name runs only the tests whose name contains it.
test-server:
	scripts/with-server cargo test --package orprune-harness --test server -- $(TEST)

# CASES=100000 runs longer, SEED=7 runs other cases, and LAYOUT=range keeps to some layouts.
test-property:
	scripts/with-server cargo test --package orprune-harness --test property -- --nocapture

# QUICK=1 is short. SUITES="main grid" picks suites, CELLS=text cells, and CHART=path the chart's place.
bench: PG := $(or $(PG),18)
bench:
	@scripts/setup valgrind
	@scripts/with-server cargo run --quiet --release --package orprune-bench

demo:
	@scripts/with-server psql --no-psqlrc --file=scripts/demo.sql

lint:
	@scripts/setup shellcheck
	cargo fmt --all --check
	scripts/cargo clippy --all-targets -- --deny warnings
	cargo clippy --workspace --exclude pg_orprune --all-targets -- --deny warnings
	shellcheck --external-sources --source-path=SCRIPTDIR .ci/run $$(grep -l '^#.*bash' scripts/*)

clean:
	rm -rf target
