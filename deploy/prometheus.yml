# Add these to your own prometheus.yml, and copy prometheus-rules.yml beside it.
rule_files:
  - prometheus-rules.yml

scrape_configs:
  # The rule SettlewatchDown looks for this job name.
  - job_name: settlewatch
    scrape_interval: 15s
    # List every instance, and never a load balancer.
    static_configs:
      - targets: ["127.0.0.1:8402"]
    # settlewatch keys create prometheus --role viewer >settlewatch.token
    authorization:
      credentials_file: settlewatch.token
