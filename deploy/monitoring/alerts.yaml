# Prometheus alerting rules. They expect the scrape job's name to contain "wheelgate".
groups:
  - name: wheelgate
    rules:
      - alert: WheelgateDown
        expr: up{job=~".*wheelgate.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: WheelgateNotReady
        expr: wheelgate_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /-/ready says why."
      - alert: WheelgateErrors
        expr: >-
          sum by (job) (rate(wheelgate_requests_total{status=~"5..", kind!="other"}[5m]))
          / sum by (job) (rate(wheelgate_requests_total{kind!="other"}[5m])) > 0.02
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of pages, files and uploads fail."
      - alert: WheelgateHostedFileDamaged
        # The second half is for the first time, when the series begins above zero.
        expr: >-
          increase(wheelgate_damaged_hosted_total[1h]) > 0
          or (wheelgate_damaged_hosted_total unless wheelgate_damaged_hosted_total offset 1h) > 0
        labels: {severity: critical}
        annotations:
          summary: "A file of {{ $labels.index }} is missing or damaged. Run wheelgate check."
      - alert: WheelgateSlowPages
        expr: >-
          histogram_quantile(0.95, sum by (job, le)
          (rate(wheelgate_request_duration_seconds_bucket{kind="listing"}[5m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One page in twenty takes over {{ $value | humanizeDuration }}."
      - alert: WheelgateUpstreamDown
        expr: min by (job, index) (wheelgate_upstream_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The upstream of {{ $labels.index }} is down. Only what is cached is served."
      - alert: WheelgateSettingsDiffer
        expr: max by (job) (wheelgate_settings_revision) - min by (job) (wheelgate_settings_revision) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A node has not taken the applied settings. Its log says why."
      - alert: WheelgateFollowerBehind
        expr: time() - max by (job, index) (wheelgate_synced_timestamp_seconds) > 3 * 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.index }} has had no clean sync for three hours."
