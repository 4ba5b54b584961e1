# A chat message for a Pod that stays Pending, and for a certificate that is not renewed.
pipelines:
  pending-pods:
    plugin: changes
    watch:
      - kind: Pod
        fields: [metadata.creationTimestamp, status.phase]
    config:
      at: 'select(.status.phase == "Pending") | .metadata.creationTimestamp | timestamp + 600'
      webhook: chat
      body: '{text: "Pod \(.namespace)/\(.name) has been Pending for 10 minutes"}'
    allow: { http: { chat: { url: { fromFile: ./url }, perSecond: 1 } } }

  certificates:
    plugin: changes
    watch:
      - kind: Certificate
        apiVersion: cert-manager.io/v1
        resource: certificates
        namespaced: true
        fields: [status.notAfter]
    config:
      at: '.status.notAfter // empty | timestamp - ("14d" | duration)'
      webhook: chat
      body: '{text: "Certificate \(.namespace)/\(.name) expires at \(.object.status.notAfter)"}'
    allow: { http: { chat: { url: { fromFile: ./url }, perSecond: 1 } } }
