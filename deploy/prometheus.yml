# Add this job to your own prometheus.yml.
scrape_configs:
  - job_name: settlewatch
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:8402"]
    # Once the API has keys, give Prometheus its own: settlewatch keys create prometheus
    # authorization:
    #   credentials_file: /etc/prometheus/settlewatch.token
