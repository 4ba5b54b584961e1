apiVersion: batch/v1
kind: Job
metadata:
  namespace: ci
  name: audit
  annotations: { example.com/keep: 36500d }
status:
  conditions: [{ type: Complete, status: "True", lastTransitionTime: "2025-03-01T12:00:00Z" }]
---
apiVersion: batch/v1
kind: Job
metadata: { namespace: ci, name: build }
status:
  conditions: [{ type: Complete, status: "True", lastTransitionTime: "2025-03-01T12:00:00Z" }]
---
apiVersion: batch/v1
kind: Job
metadata: { namespace: ci, name: lint }
status:
  conditions: [{ type: Failed, status: "True", lastTransitionTime: "2025-03-04T08:30:00Z" }]
---
apiVersion: batch/v1
kind: Job
metadata: { namespace: ci, name: running }
status: { active: 1 }
