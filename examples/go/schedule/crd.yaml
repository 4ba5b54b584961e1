apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: schedules.example.com }
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Schedule, plural: schedules }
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
            metadata:
              type: object
              # A Job's name has at most 63 characters, of which the time takes 11.
              properties: { name: { type: string, maxLength: 52 } }
            spec:
              type: object
              required: [every, job]
              properties:
                every: { type: string, pattern: "^[1-9][0-9]{0,4}[smh]$", description: "The interval, like 30m." }
                keep: { type: integer, minimum: 0, default: 3, description: How many finished Jobs stay. }
                job: { type: object, x-kubernetes-preserve-unknown-fields: true, description: The spec of each Job. }
            status:
              type: object
              properties:
                lastRun: { type: string, format: date-time }
                active: { type: array, items: { type: string } }
                conditions: { type: array, items: { type: object, x-kubernetes-preserve-unknown-fields: true } }
