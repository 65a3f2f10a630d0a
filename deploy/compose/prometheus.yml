rule_files:
  - prometheus-rules.yml

scrape_configs:
  - job_name: settlewatch
    scrape_interval: 15s
    static_configs:
      - targets: ["settlewatch:8402"]
    authorization:
      credentials_file: /run/secrets/prometheus-token
