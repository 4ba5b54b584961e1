# A plugin's own metrics. Put pod-zones.wasm beside this file, and run with --listen.
pipelines:
  zones:
    plugin: ./pod-zones.wasm
    allow: { dir: ./out }
    debounce: 1s
