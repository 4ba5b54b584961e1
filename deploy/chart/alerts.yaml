# Prometheus alerting rules. With the Prometheus Operator, this is the `spec` of a PrometheusRule.
# docs/reference/monitoring.md explains the metrics.
#
# A tenant's pipeline is named NAMESPACE/NAME. Its faults are its team's to mend, so most alerts leave it out.
groups:
  - name: informlet
    rules:
      - alert: InformletPipelineNotSynced
        expr: informlet_pipeline_synced{pipeline!~".+/.+"} == 0 unless informlet_pipeline_standby == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Pipeline {{ $labels.pipeline }} has not synced, so its output is missing or stale.
      - alert: InformletNoLeader
        # Keep only the labels that all replicas of one installation share.
        expr: min by (cluster, namespace, job, pipeline) (informlet_pipeline_standby) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica runs pipeline {{ $labels.pipeline }}. Check their rights on its Lease.
      - alert: InformletCommitsFailing
        expr: increase(informlet_commit_failures_total{pipeline!~".+/.+"}[5m]) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Pipeline {{ $labels.pipeline }} cannot write its output.
      - alert: InformletPipelineFailing
        # InformletCommitsFailing covers commits.
        expr: informlet_pipeline_failing{pipeline!~".+/.+",reason!="commit"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The output of pipeline {{ $labels.pipeline }} is not current ({{ $labels.reason }}). `informlet status` says why.
      - alert: InformletWatchStale
        expr: informlet_watch_failing{pipeline!~".+/.+"} == 1 or informlet_watch_last_contact_seconds{pipeline!~".+/.+"} > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The watch of {{ $labels.watch }} does not follow the API server.
      - alert: InformletConfigRefused
        expr: informlet_config_refused == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The newest configuration is refused, and the host would not start with it.
      - alert: InformletPipelineRefused
        expr: informlet_pipeline_refused{pipeline!~".+/.+"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The newest version of pipeline {{ $labels.pipeline }} is refused. `informlet status` says why.
      - alert: InformletDeadLetters
        expr: informlet_dead_letters{pipeline!~".+/.+"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Pipeline {{ $labels.pipeline }} has dead letters. `informlet status` lists them.
      - alert: InformletKeyFailing
        expr: informlet_longest_retry_seconds{pipeline!~".+/.+"} > 600
        labels: { severity: warning }
        annotations:
          summary: Pipeline {{ $labels.pipeline }} keeps failing on an object. `informlet status` names it.
      - alert: InformletKeysSlowed
        expr: informlet_slowed_keys{pipeline!~".+/.+"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Pipeline {{ $labels.pipeline }} has objects in a {{ $labels.reason }}. `informlet status` names them.
      - alert: InformletPluginTrapping
        expr: increase(informlet_traps_total{pipeline!~".+/.+"}[15m]) > 2
        labels: { severity: warning }
        annotations:
          summary: A plugin of pipeline {{ $labels.pipeline }} keeps trapping. The log has its message.
      - alert: InformletQueueBehind
        expr: informlet_queue_depth{pipeline!~".+/.+"} > 1000 unless informlet_pipeline_standby == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Pipeline {{ $labels.pipeline }} does not keep up with its changes.
      - alert: InformletBacklogOverflowed
        expr: increase(informlet_backlog_overflows_total{pipeline!~".+/.+"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Pipeline {{ $labels.pipeline }} passed its `backlog` and skipped states.
      - alert: InformletChangesSkipped
        expr: increase(informlet_skipped_changes_total{pipeline!~".+/.+"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Pipeline {{ $labels.pipeline }} gave up changes that it could not deliver.
      - alert: InformletStateNearlyFull
        expr: informlet_state_fullness_ratio{pipeline!~".+/.+"} >= 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The state of pipeline {{ $labels.pipeline }} is near its limit. Name fewer `fields`.
      - alert: InformletRequestsFailing
        # A DELETE may well find nothing. A webhook that answers only 404 is an outage, which InformletPipelineFailing covers.
        expr: >-
          sum without (status) (rate(informlet_requests_total{pipeline!~".+/.+",grant=~"http[.].*",status!~"2..|404|410"}[10m]))
          / sum without (status) (rate(informlet_requests_total[10m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over a tenth of the requests of pipeline {{ $labels.pipeline }} to {{ $labels.grant }} fail. `informlet history` has the answers.
      - alert: InformletMessagesFailing
        expr: >-
          sum without (status) (rate(informlet_messages_total{pipeline!~".+/.+",status!~"stored|duplicate"}[10m]))
          / sum without (status) (rate(informlet_messages_total[10m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over a tenth of the messages of pipeline {{ $labels.pipeline }} to {{ $labels.grant }} are not stored. `informlet history` says why.
      - alert: InformletTenantsUnwatched
        expr: informlet_tenants_unwatched == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The host cannot watch Pipelines or Namespaces, so it does not notice changes to them. `informlet status` says why.
      - alert: InformletTenantsCrowdedOut
        expr: informlet_tenants_crowded_out > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Pipelines are stopped because together they need more than `tenants.limits.totalMemory`. Give the host more memory or more replicas.
      - alert: InformletTenantPipelineInTrouble
        # The label `tenant` is the Pipeline's namespace, by which Alertmanager can route this to its team.
        expr: >-
          label_replace(group by (cluster, namespace, job, pipeline) (
            informlet_pipeline_failing{pipeline=~".+/.+"} == 1
            or informlet_pipeline_refused{pipeline=~".+/.+"} == 1
            or informlet_watch_failing{pipeline=~".+/.+"} == 1
            or informlet_dead_letters{pipeline=~".+/.+"} > 0
            or informlet_longest_retry_seconds{pipeline=~".+/.+"} > 600
            or (informlet_pipeline_synced{pipeline=~".+/.+"} == 0 unless informlet_pipeline_standby == 1)
          ), "tenant", "$1", "pipeline", "(.+)/.+")
        for: 10m
        labels: { severity: info }
        annotations:
          summary: The Pipeline {{ $labels.pipeline }} is not doing all of its work. `kubectl describe` says why.
