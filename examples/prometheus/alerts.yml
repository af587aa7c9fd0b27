# Alerts for a Prometheus that scrapes Weft under the job name weft. With several fabrics, give each a fabric label.
groups:
  - name: weft
    rules:
      - alert: WeftDown
        expr: up{job="weft"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Weft on {{ $labels.instance }} does not answer. The fabric runs on, but this manager repairs nothing."
      - alert: WeftSubnetNotUp
        expr: weft_master + weft_passive == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Weft on {{ $labels.instance }} has not brought the subnet up. See weft status."
      - alert: WeftMasterLost
        expr: max by (fabric) (max_over_time(weft_master[1d])) == 1 unless max by (fabric) (weft_master) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A Weft was master of this fabric, and none is now."
      - alert: WeftLogFailing
        expr: weft_log_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Weft on {{ $labels.instance }} cannot store events, and refuses commands. Check its disk."
      - alert: WeftStreamBehind
        expr: weft_stream_failing == 1 or weft_stream_lag_events > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Events from {{ $labels.instance }} are not reaching NATS."
      - alert: WeftSMPsLost
        expr: rate(weft_smp_retries_total[10m]) / rate(weft_smps_total[10m]) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of SMPs are retries. Look for a sick link or switch."
      - alert: WeftSASlow
        expr: histogram_quantile(0.99, rate(weft_sa_latency_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The subnet administrator takes {{ $value | humanizeDuration }} over its slowest answers."
      - alert: WeftCountersStale
        expr: time() - weft_counters_timestamp_seconds > 3 * weft_counters_period_seconds and weft_master == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Port counters are not being read, so sick links go unseen."
      - alert: FabricSwitchLost
        expr: weft_switches < max_over_time(weft_switches[1h])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The fabric has fewer switches than within the last hour. See weft incidents."
      - alert: FabricProblem
        expr: weft_problems{cause!="congested"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Problems of the cause {{ $labels.cause }}: {{ $value }}. See weft status."
      - alert: FabricLinkFlapping
        expr: increase(infiniband_switch_port_link_downed_total[1h]) > 4
        labels: {severity: warning}
        annotations:
          summary: "Port {{ $labels.port }} of switch {{ $labels.guid }} keeps going down."
      - alert: FabricCounterStuck
        expr: count by (instance, counter) (weft_port_stuck) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.counter }} is stuck at its maximum on {{ $value }} ports. See weft top."
