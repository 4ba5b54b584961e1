ports: [{"name": "http", "port": 80}]
addresses:
  - "192.0.2.1"
