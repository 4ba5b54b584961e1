# gRPC clients that use bootstrap.json can dial xds:///SERVICE.default:PORT.
pipelines:
  grpc:
    plugin: endpoints
    config: { targets: ["*.default"] }
    allow: { xds: true }

xds: { listen: "127.0.0.1:18000" }
