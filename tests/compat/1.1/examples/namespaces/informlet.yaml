# A feed of the ConfigMaps in whichever namespaces have the label team=shop.
pipelines:
  team:
    plugin: changes
    watch:
      - kind: ConfigMap
        namespaceSelector: team=shop
        fields: [data]
