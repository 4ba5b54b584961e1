apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: webapps.example.com }
spec:
  group: example.com
  scope: Namespaced
  names: { kind: WebApp, plural: webapps }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Wanted, type: integer, jsonPath: .spec.replicas }
        - { name: Ready, type: integer, jsonPath: .status.readyReplicas }
        - { name: URL, type: string, jsonPath: .status.url }
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: { type: string }
                replicas: { type: integer, minimum: 0, default: 1 }
                host: { type: string }
            status:
              type: object
              properties:
                readyReplicas: { type: integer }
                url: { type: string }
