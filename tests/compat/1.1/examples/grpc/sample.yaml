apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  namespace: default
  name: web-1
  labels: { kubernetes.io/service-name: web }
addressType: IPv4
ports: [{ name: grpc, port: 9090 }]
endpoints:
  - { addresses: [127.0.1.1], conditions: { ready: true } }
  - { addresses: [127.0.1.2], conditions: { ready: false } }
---
type: MODIFIED
object:
  apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata:
    namespace: default
    name: web-1
    labels: { kubernetes.io/service-name: web }
  addressType: IPv4
  ports: [{ name: grpc, port: 9090 }]
  endpoints:
    - { addresses: [127.0.1.1], conditions: { ready: true } }
    - { addresses: [127.0.1.2], conditions: { ready: true } }
