apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: foos.example.com }
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Foo, plural: foos }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: { type: string, description: The container image to run. }
                replicas: { type: integer, minimum: 0, default: 1, description: How many Pods run it. }
            status:
              type: object
              properties:
                availableReplicas: { type: integer }
                conditions: { type: array, items: { type: object, x-kubernetes-preserve-unknown-fields: true } }
