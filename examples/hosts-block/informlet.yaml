# The Nodes, as a block in a hosts file that has other lines. For /etc/hosts, grant /etc.
pipelines:
  hosts:
    plugin: hosts
    config: { file: hosts, block: true }
    allow: { dir: ./out }
