# The Nodes, as a block in a hosts file that has other lines. For /etc/hosts, grant /etc.
pipelines:
  hosts:
    plugin: hosts
    config: { file: hosts, block: true }
    allow: { dir: ./out }
    # Puts the block back if someone saves an old copy of the file.
    resync: 1m
