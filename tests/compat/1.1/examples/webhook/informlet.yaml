# A chat message, in the shape that Slack's incoming webhooks take, for each new image.
pipelines:
  rollouts:
    plugin: changes
    watch:
      - kind: Deployment
        fields: [spec.template.spec.containers.image]
    config:
      types: [updated]
      webhook: chat
      # @html keeps an image's name from being read as a mention or a link.
      body: |
        ([.object.spec.template.spec.containers[].image] | join(", ") | @html) as $images
        | { text: "*\(.namespace)/\(.name)* now runs \($images)" }
    allow:
      http:
        # The URL is a credential, so it has a file of its own.
        chat: { url: { fromFile: ./url } }
