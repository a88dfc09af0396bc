# PG=15|16|17|18 picks a server that `make setup` installs. PG_CONFIG=<path> picks any other.
export PG PG_CONFIG DESTDIR

.PHONY: all setup install installcheck test test-unit test-regress test-server test-property
.PHONY: test-isolation test-neighbours test-core stress uninstall package
.PHONY: test-citus bench bench-citus demo lint clean
.NOTPARALLEL:

all:
	@scripts/build

setup:
	@scripts/setup

install: all
	scripts/install

uninstall:
	scripts/install --remove

# A tarball, a Debian package and an archive for PGXN, in target/package/.
package:
	@scripts/package

# Tests the installed extension on the running server that PGHOST and the like point to.
installcheck: export PGOPTIONS += -c session_preload_libraries=pg_orprune
installcheck:
	scripts/regress $(REGRESS)
	scripts/regress --isolation $(ISOLATION)

test: test-unit test-regress test-isolation test-neighbours test-server test-property
	@echo 'The Citus tests were not run: make test-citus needs a PG_CONFIG that has Citus.'

test-unit: setup
	scripts/cargo test --lib

# REGRESS="a b" runs only sql/a.sql and sql/b.sql.
test-regress:
	scripts/with-server scripts/regress $(REGRESS)

# ISOLATION="a b" runs only specs/a.spec and specs/b.spec.
test-isolation:
	scripts/with-server scripts/regress --isolation $(ISOLATION)

# The regression tests again, with other libraries' hooks on either side of ours.
NEIGHBOURS := pg_stat_statements,auto_explain
test-neighbours:
	for libraries in $(NEIGHBOURS),pg_orprune pg_orprune,$(NEIGHBOURS); do \
		scripts/with-server -c shared_preload_libraries=$$libraries \
			-c pg_stat_statements.track=all -c pg_stat_statements.track_planning=on \
			-c auto_explain.log_min_duration=0 -c auto_explain.log_nested_statements=on \
			-c auto_explain.log_analyze=on -c auto_explain.log_timing=off \
			-c auto_explain.log_verbose=on scripts/regress $(REGRESS) || exit; \
	done

# TEST=name runs only the tests whose name contains it.
test-server:
	scripts/with-server cargo test --package orprune-harness --test server -- $(TEST)

# CASES=100000 runs longer, SEED=7 runs other cases, and LAYOUT=range keeps to some layouts.
test-property:
	scripts/with-server cargo test --package orprune-harness --test property -- --nocapture $(TEST)

# PostgreSQL's own suites, from the source tree PG_SOURCE. SUITES="regress isolation" picks some.
test-core: export CORE_RESULTS ?= $(CURDIR)/target/core
test-core:
	scripts/with-server scripts/core-suites "$(PG_SOURCE)" "$(CORE_RESULTS)"
	cargo test --package orprune-harness --test core -- --nocapture

# DURATION=seconds for each timed part, STATEMENTS for the memory part, CASES for the random filters.
stress:
	scripts/with-server cargo test --package orprune-harness --test stress -- \
		--nocapture --test-threads=1
	$(MAKE) test-property TEST=pruning_changes_no_result CASES=$(or $(CASES),1000000)

# This and bench-citus need a PG_CONFIG that has Citus. TEST, CASES and SEED work as above.
test-citus:
	@scripts/need-citus
	scripts/with-server cargo test --package orprune-harness --test citus -- $(TEST)

# QUICK=1 is short. SUITES="main grid" picks suites, CELLS=text cells, and CHART=path the chart's place.
bench: PG := $(or $(PG),18)
bench:
	@scripts/setup valgrind
	@scripts/with-server cargo run --quiet --release --package orprune-bench

bench-citus:
	@scripts/need-citus
	@SUITES=citus scripts/with-server cargo run --quiet --release --package orprune-bench

demo:
	@scripts/with-server psql --no-psqlrc --file=scripts/demo.sql

lint:
	@scripts/setup shellcheck
	cargo fmt --all --check
	scripts/cargo clippy --all-targets -- --deny warnings
	cargo clippy --workspace --exclude pg_orprune --all-targets -- --deny warnings
	shellcheck --external-sources --source-path=SCRIPTDIR .ci/run packaging/install \
		$$(grep -l '^#.*bash' scripts/*)

clean:
	rm -rf target
