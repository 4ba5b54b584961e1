# Scrape targets for a Prometheus that has no access to the cluster's API.
pipelines:
  scrape-targets:
    plugin: endpoints
    config: { targets: ["*.default:metrics"], file: targets.json }
    allow: { dir: ./out }
