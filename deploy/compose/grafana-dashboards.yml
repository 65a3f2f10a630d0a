apiVersion: 1
providers:
  - name: settlewatch
    type: file
    options: {path: /etc/grafana/dashboards}
