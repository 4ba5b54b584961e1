apiVersion: example.com/v1
kind: Foo
metadata: { namespace: default, name: web }
spec: { image: "web:1", replicas: 2 }
