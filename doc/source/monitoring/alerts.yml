groups:
  - name: virtcheck
    rules:
      - alert: VirtcheckStale
        # Three runs in a row have failed, at one every 15 minutes.
        expr: |
          time() - virtcheck_facts_timestamp_seconds > 3600
          or absent(virtcheck_facts_timestamp_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.cloud }}{{ $labels.cloud }}/{{ $labels.region }}: {{ end -}}
            The virtcheck metrics are old or missing

      - alert: VirtcheckRegionMissing
        # It ends a day after the metrics of one region have gone.
        expr: |
          last_over_time(virtcheck_cloud_info[1d])
          unless on (cloud, region) virtcheck_cloud_info
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cloud }}/{{ $labels.region }}:
            The virtcheck metrics have gone

      - alert: VirtcheckIncomplete
        expr: virtcheck_run_complete == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cloud }}/{{ $labels.region }}:
            virtcheck cannot read all of the cloud

      - alert: VirtcheckKvmBroken
        expr: virtcheck_host_info{accelerator="broken"}
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.cloud }}/{{ $labels.region }}:
            Guests that stop on {{ $labels.hypervisor }} will not start again

      - alert: VirtcheckAuditFails
        expr: virtcheck_findings{severity="fail", rule!="kvm-broken"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cloud }}/{{ $labels.region }}:
            Run openstack hypervisor audit --rule {{ $labels.rule }}

      - alert: VirtcheckZoneMemoryLow
        expr: |
          virtcheck_zone_memory_free_bytes
          / virtcheck_zone_memory_capacity_bytes < 0.1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cloud }}/{{ $labels.region }}:
            Under 10% of the memory in {{ $labels.zone }} is free

      - alert: VirtcheckFlavorRanOut
        # Not for a flavor that never had room in the zone.
        expr: |
          virtcheck_zone_flavor_fits == 0
          and max_over_time(virtcheck_zone_flavor_fits[7d]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cloud }}/{{ $labels.region }}:
            No {{ $labels.flavor }} fits in {{ $labels.zone }} any more

      - alert: VirtcheckNoHeadroom
        expr: virtcheck_zone_survives_host_loss == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cloud }}/{{ $labels.region }}:
            Losing one host in {{ $labels.zone }} can strand guests
