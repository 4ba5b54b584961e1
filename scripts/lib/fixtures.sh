# shellcheck shell=bash
# Builds what the tests and the benchmark run. Source it after tools.sh.

FIXTURES=(--manifest-path "$INFORMLET_ROOT/tests/plugins/Cargo.toml" --locked --target "$WASM_TARGET")

# Builds the plugins of tests/plugins, and exports where the tests find them.
build_fixtures() {
    wasm_cargo build "${FIXTURES[@]}" --release
    INFORMLET_FIXTURES=$(cd "$WASM_TARGET_DIR/$WASM_TARGET/release" && pwd)
    export INFORMLET_FIXTURES
}

# Builds the host and the tests. Another choice of packages or targets can change the
# features of their dependencies, and the host would be compiled again.
WORKSPACE=(--manifest-path "$INFORMLET_ROOT/Cargo.toml" --locked --features informlet-tests/full)
build_workspace() {
    cargo build "${WORKSPACE[@]}" --bins --tests
}
