scrape_configs:
  - job_name: services
    file_sd_configs:
      - files: [out/targets.json]
