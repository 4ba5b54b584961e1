apiVersion: v2
name: informlet
description: Kubernetes informers and a workqueue for sandboxed WebAssembly plugins
type: application
version: 1.1.0
appVersion: 1.1.0
