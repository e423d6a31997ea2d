# For 'promtool test rules'. Each alert is seen both quiet and firing.
rule_files: [../../../doc/source/monitoring/alerts.yml]

tests:
  - name: a file that is no longer renewed
    interval: 1m
    input_series:
      - {series: virtcheck_facts_timestamp_seconds, values: 0x90}
    alert_rule_test:
      - {eval_time: 59m, alertname: VirtcheckStale}
      - &stale
        eval_time: 70m
        alertname: VirtcheckStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The virtcheck metrics are old or missing}

  - name: no file at all
    interval: 1m
    alert_rule_test: [*stale]

  - name: one of two regions goes
    interval: 1m
    input_series:
      - {series: 'virtcheck_cloud_info{cloud="c", region="r"}', values: 1x10 stale}
      - {series: 'virtcheck_cloud_info{cloud="c", region="s"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 35m, alertname: VirtcheckRegionMissing}
      - eval_time: 50m
        alertname: VirtcheckRegionMissing
        exp_alerts:
          - exp_labels: {cloud: c, region: r, severity: warning}
            exp_annotations: {summary: 'c/r: The virtcheck metrics have gone'}

  - name: runs that stay incomplete
    interval: 1m
    input_series:
      - {series: 'virtcheck_run_complete{cloud="c", region="r"}', values: 1x10 0x90}
    alert_rule_test:
      - {eval_time: 40m, alertname: VirtcheckIncomplete}
      - eval_time: 80m
        alertname: VirtcheckIncomplete
        exp_alerts:
          - exp_labels: {cloud: c, region: r, severity: warning}
            exp_annotations: {summary: 'c/r: virtcheck cannot read all of the cloud'}

  - name: only the broken host
    interval: 1m
    input_series:
      - series: virtcheck_host_info{cloud="c", region="r", hypervisor="a", accelerator="broken"}
        values: 1x5
      - series: virtcheck_host_info{cloud="c", region="r", hypervisor="b", accelerator="kvm"}
        values: 1x5
    alert_rule_test:
      - eval_time: 1m
        alertname: VirtcheckKvmBroken
        exp_alerts:
          - exp_labels: {cloud: c, region: r, severity: critical, hypervisor: a, accelerator: broken}
            exp_annotations: {summary: 'c/r: Guests that stop on a will not start again'}

  - name: only failures that have no alert of their own
    interval: 1m
    input_series:
      - {series: 'virtcheck_findings{cloud="c", region="r", rule="dev-kvm", severity="fail"}', values: 2x60}
      - {series: 'virtcheck_findings{cloud="c", region="r", rule="driver", severity="fail"}', values: 0x60}
      - {series: 'virtcheck_findings{cloud="c", region="r", rule="driver", severity="warn"}', values: 1x60}
      - {series: 'virtcheck_findings{cloud="c", region="r", rule="kvm-broken", severity="fail"}', values: 1x60}
    alert_rule_test:
      - eval_time: 40m
        alertname: VirtcheckAuditFails
        exp_alerts:
          - exp_labels: {cloud: c, region: r, severity: warning, rule: dev-kvm}
            exp_annotations: {summary: 'c/r: Run openstack hypervisor audit --rule dev-kvm'}

  - name: zones
    interval: 1m
    input_series:
      - {series: 'virtcheck_zone_memory_capacity_bytes{cloud="c", region="r", zone="tight"}', values: 100x90}
      - {series: 'virtcheck_zone_memory_free_bytes{cloud="c", region="r", zone="tight"}', values: 9x90}
      - {series: 'virtcheck_zone_flavor_fits{cloud="c", region="r", zone="tight", flavor="big"}', values: 1x10 0x80}
      - {series: 'virtcheck_zone_survives_host_loss{cloud="c", region="r", zone="tight"}', values: 0x90}
      - {series: 'virtcheck_zone_memory_capacity_bytes{cloud="c", region="r", zone="roomy"}', values: 100x90}
      - {series: 'virtcheck_zone_memory_free_bytes{cloud="c", region="r", zone="roomy"}', values: 10x90}
      - {series: 'virtcheck_zone_flavor_fits{cloud="c", region="r", zone="roomy", flavor="gpu"}', values: 0x90}
      - {series: 'virtcheck_zone_survives_host_loss{cloud="c", region="r", zone="roomy"}', values: 1x90}
    alert_rule_test:
      - eval_time: 70m
        alertname: VirtcheckZoneMemoryLow
        exp_alerts:
          - exp_labels: {cloud: c, region: r, severity: warning, zone: tight}
            exp_annotations: {summary: 'c/r: Under 10% of the memory in tight is free'}
      - eval_time: 70m
        alertname: VirtcheckFlavorRanOut
        exp_alerts:
          - exp_labels: {cloud: c, region: r, severity: warning, zone: tight, flavor: big}
            exp_annotations: {summary: 'c/r: No big fits in tight any more'}
      - eval_time: 70m
        alertname: VirtcheckNoHeadroom
        exp_alerts:
          - exp_labels: {cloud: c, region: r, severity: warning, zone: tight}
            exp_annotations: {summary: 'c/r: Losing one host in tight can strand guests'}
