apiVersion: example.com/v1
kind: Database
metadata: { namespace: default, name: orders }
spec: { accountSecret: billing }
---
apiVersion: example.com/v1
kind: Database
metadata: { namespace: default, name: scratch }
spec: { accountSecret: missing }
---
type: ADDED
object: { apiVersion: v1, kind: Secret, metadata: { namespace: default, name: billing }, data: { account: YWNtZQ== } }
---
type: DELETED
object:
  apiVersion: example.com/v1
  kind: Database
  metadata: { namespace: default, name: scratch }
  spec: { accountSecret: missing }
