# A chat message for each Warning, but one in ten minutes for those that are alike.
pipelines:
  warnings:
    plugin: changes
    watch:
      - kind: Event
        fieldSelector: type=Warning
        fields: [involvedObject, reason, message, count, series.count]
    config:
      types: [added, updated]
      skipInitial: true
      webhook: chat
      dedupe: { key: "[.namespace, .object.reason, .object.message]", for: 10m }
      # The three escapes keep an Event's text from being read as a mention or a link.
      body: |
        .object
        | "*\(.reason)* \(.involvedObject.kind) \(.metadata.namespace)/\(.involvedObject.name): \(.message)"
        | { text: (gsub("&"; "&amp;") | gsub("<"; "&lt;") | gsub(">"; "&gt;")) }
    allow:
      http:
        chat: { url: { fromFile: ./url }, perSecond: 1 }
