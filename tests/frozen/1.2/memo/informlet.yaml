pipelines:
  frozen:
    plugin: ./memo.wasm
    state: { dir: ./state }
