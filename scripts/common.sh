# shellcheck shell=bash
# What every script needs to know: where the checkout is, and which server was chosen.
set -euo pipefail

scripts=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(dirname "$scripts")
pg_config=$("$scripts/pg-config")

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

pg_major() {
    "$pg_config" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
}

# The pg_config that plain cargo commands use for the chosen major, if there is one.
registered_pg_config() {
    env -u PGRX_PG_CONFIG_PATH cargo pgrx info pg-config "$(pg_major)" 2>/dev/null || true
}

# Tells apart two installations of one major, such as a stock and an assert-enabled build.
server_id() {
    echo "pg$(pg_major)-$("$pg_config" --includedir-server | cksum | cut -d' ' -f1)"
}

# Holds the built extension as lib/ and extension/. Finding it needs no cargo, which root may lack.
dist_dir() {
    echo "$root/target/dist/$(server_id)"
}

# Holds regress/pg_regress and isolation/pg_isolation_regress.
test_programs() {
    realpath "$(dirname "$("$pg_config" --pgxs)")/../test"
}
