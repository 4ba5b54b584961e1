# shellcheck shell=bash
# The plugins of tests/plugins. Source it after tools.sh.

FIXTURES=(--manifest-path "$INFORMLET_ROOT/tests/plugins/Cargo.toml" --locked --target "$WASM_TARGET")

# Builds them, and exports where the tests find them.
build_fixtures() {
    wasm_cargo build "${FIXTURES[@]}" --release
    INFORMLET_FIXTURES=$(cd "$WASM_TARGET_DIR/$WASM_TARGET/release" && pwd)
    export INFORMLET_FIXTURES
}
