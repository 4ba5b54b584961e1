# A hosts file of the cluster's Nodes, for the Corefile beside this one.
pipelines:
  node-hosts:
    plugin: hosts
    config: { domain: nodes.internal }
    allow: { dir: ./out }
