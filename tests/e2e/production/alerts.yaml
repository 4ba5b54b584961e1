# For `promtool test rules`: each alert fires for the series named after it, and for no other.
rule_files: [../../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'informlet_pipeline_synced{pipeline="unsynced",instance="a"}', values: 0x30 }
      - { series: 'informlet_pipeline_standby{pipeline="unsynced",instance="a"}', values: 0x30 }
      - { series: 'informlet_pipeline_standby{pipeline="leaderless",instance="a"}', values: 1x30 }
      - { series: 'informlet_pipeline_standby{pipeline="leaderless",instance="b"}', values: 1x30 }
      - { series: 'informlet_pipeline_standby{pipeline="led",instance="a",node="a"}', values: 0x30 }
      - { series: 'informlet_pipeline_standby{pipeline="led",instance="b",node="b"}', values: 1x30 }
      - { series: 'informlet_pipeline_synced{pipeline="led",instance="b",node="b"}', values: 0x30 }
      - { series: 'informlet_queue_depth{pipeline="led",instance="b",node="b"}', values: 5000x30 }
      - { series: 'informlet_queue_depth{pipeline="behind"}', values: 5000x30 }
      - { series: 'informlet_commit_failures_total{pipeline="failing"}', values: 0+1x30 }
      - { series: 'informlet_commit_failures_total{pipeline="recovered"}', values: 9x30 }
      - { series: 'informlet_pipeline_failing{pipeline="unsaved",reason="state"}', values: 1x30 }
      - { series: 'informlet_pipeline_failing{pipeline="unsaved",reason="grant"}', values: 0x30 }
      - { series: 'informlet_pipeline_failing{pipeline="failing",reason="commit"}', values: 1x30 }
      - { series: 'informlet_skipped_changes_total{pipeline="skipping"}', values: 0+1x30 }
      - { series: 'informlet_pipeline_refused{pipeline="refused"}', values: 1x30 }
      - { series: informlet_config_refused, values: 1x30 }
      - { series: 'informlet_dead_letters{pipeline="dead"}', values: 1x30 }
      - { series: 'informlet_longest_retry_seconds{pipeline="stuck"}', values: 0+60x30 }
      - { series: 'informlet_longest_retry_seconds{pipeline="flaky"}', values: 30x30 }
      - { series: 'informlet_slowed_keys{pipeline="fighting",reason="fight"}', values: 20x30 }
      - { series: 'informlet_slowed_keys{pipeline="fighting",reason="loop"}', values: 0x30 }
      - { series: 'informlet_traps_total{pipeline="trapping"}', values: 0+1x30 }
      - { series: 'informlet_backlog_overflows_total{pipeline="overflowing"}', values: 0+1x30 }
      - { series: 'informlet_watch_failing{watch="failing"}', values: 1x30 }
      - { series: 'informlet_watch_last_contact_seconds{watch="silent"}', values: 0+60x30 }
      - { series: 'informlet_watch_last_contact_seconds{watch="quiet"}', values: 120x30 }
      - { series: 'informlet_state_fullness_ratio{pipeline="full"}', values: 0.8x30 }
      - { series: 'informlet_state_fullness_ratio{pipeline="roomy"}', values: 0.79x30 }
      - { series: 'informlet_requests_total{pipeline="flaky",grant="http.chat",status="200"}', values: 0+8x30 }
      - { series: 'informlet_requests_total{pipeline="flaky",grant="http.chat",status="500"}', values: 0+2x30 }
      - { series: 'informlet_requests_total{pipeline="flaky",grant="http.catalog",status="200"}', values: 0+20x30 }
      - { series: 'informlet_requests_total{pipeline="flaky",grant="http.catalog",status="404"}', values: 0+20x30 }
      - { series: 'informlet_requests_total{pipeline="flaky",grant="http.catalog",status="no_answer"}', values: 0+1x30 }
      - { series: 'informlet_requests_total{pipeline="flaky",grant="patch",status="conflict"}', values: 0+9x30 }
      - { series: 'informlet_messages_total{pipeline="bus",grant="nats.main",status="too_large"}', values: 0+5x30 }
      - { series: 'informlet_messages_total{pipeline="bus",grant="nats.main",status="stored"}', values: 0+5x30 }
      - { series: 'informlet_messages_total{pipeline="bus",grant="nats.other",status="duplicate"}', values: 0+5x30 }
      # A tenant's own faults give one alert, which pages nobody.
      - { series: 'informlet_pipeline_synced{pipeline="shop/all-wrong"}', values: 0x30 }
      - { series: 'informlet_pipeline_standby{pipeline="shop/all-wrong"}', values: 0x30 }
      - { series: 'informlet_pipeline_failing{pipeline="shop/all-wrong",reason="grant"}', values: 1x30 }
      - { series: 'informlet_pipeline_refused{pipeline="shop/all-wrong"}', values: 1x30 }
      - { series: 'informlet_commit_failures_total{pipeline="shop/all-wrong"}', values: 0+1x30 }
      - { series: 'informlet_watch_failing{pipeline="shop/all-wrong",watch="pods"}', values: 1x30 }
      - { series: 'informlet_watch_last_contact_seconds{pipeline="shop/all-wrong",watch="pods"}', values: 0+60x30 }
      - { series: 'informlet_dead_letters{pipeline="shop/all-wrong"}', values: 1x30 }
      - { series: 'informlet_longest_retry_seconds{pipeline="shop/all-wrong"}', values: 0+60x30 }
      - { series: 'informlet_slowed_keys{pipeline="shop/all-wrong",reason="loop"}', values: 1x30 }
      - { series: 'informlet_traps_total{pipeline="shop/all-wrong"}', values: 0+1x30 }
      - { series: 'informlet_queue_depth{pipeline="shop/all-wrong"}', values: 5000x30 }
      - { series: 'informlet_backlog_overflows_total{pipeline="shop/all-wrong"}', values: 0+1x30 }
      - { series: 'informlet_skipped_changes_total{pipeline="shop/all-wrong"}', values: 0+1x30 }
      - { series: 'informlet_state_fullness_ratio{pipeline="shop/all-wrong"}', values: 1x30 }
      - { series: 'informlet_requests_total{pipeline="shop/all-wrong",grant="http.chat",status="500"}', values: 0+1x30 }
      - { series: 'informlet_messages_total{pipeline="shop/all-wrong",grant="nats.main",status="full"}', values: 0+1x30 }
      - { series: 'informlet_pipeline_synced{pipeline="shop/fine",instance="a"}', values: 1x30 }
      - { series: 'informlet_pipeline_standby{pipeline="shop/fine",instance="a"}', values: 0x30 }
      - { series: 'informlet_pipeline_synced{pipeline="shop/fine",instance="b"}', values: 0x30 }
      - { series: 'informlet_pipeline_standby{pipeline="shop/fine",instance="b"}', values: 1x30 }
      - { series: 'informlet_pipeline_standby{pipeline="shop/leaderless"}', values: 1x30 }
      - { series: 'informlet_tenants_unwatched', values: 1x30 }
      - { series: 'informlet_tenants_crowded_out', values: 2x30 }
    alert_rule_test:
      - alertname: InformletPipelineNotSynced
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: unsynced, severity: critical, instance: a }
            exp_annotations: { summary: "Pipeline unsynced has not synced, so its output is missing or stale." }
      - alertname: InformletNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: leaderless, severity: critical }
            exp_annotations: { summary: "No replica runs pipeline leaderless. Check their rights on its Lease." }
          - exp_labels: { pipeline: shop/leaderless, severity: critical }
            exp_annotations: { summary: "No replica runs pipeline shop/leaderless. Check their rights on its Lease." }
      - alertname: InformletCommitsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: failing, severity: critical }
            exp_annotations: { summary: "Pipeline failing cannot write its output." }
      - alertname: InformletWatchStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: { watch: failing, severity: critical }
            exp_annotations: { summary: "The watch of failing does not follow the API server." }
          - exp_labels: { watch: silent, severity: critical }
            exp_annotations: { summary: "The watch of silent does not follow the API server." }
      - alertname: InformletPipelineRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: refused, severity: warning }
            exp_annotations: { summary: "The newest version of pipeline refused is refused. `informlet status` says why." }
      - alertname: InformletDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: dead, severity: warning }
            exp_annotations: { summary: "Pipeline dead has dead letters. `informlet status` lists them." }
      - alertname: InformletKeyFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: stuck, severity: warning }
            exp_annotations: { summary: "Pipeline stuck keeps failing on an object. `informlet status` names it." }
      - alertname: InformletKeysSlowed
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: fighting, reason: fight, severity: warning }
            exp_annotations: { summary: "Pipeline fighting has objects in a fight. `informlet status` names them." }
      - alertname: InformletPluginTrapping
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: trapping, severity: warning }
            exp_annotations: { summary: "A plugin of pipeline trapping keeps trapping. The log has its message." }
      - alertname: InformletQueueBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: behind, severity: warning }
            exp_annotations: { summary: "Pipeline behind does not keep up with its changes." }
      - alertname: InformletBacklogOverflowed
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: overflowing, severity: warning }
            exp_annotations: { summary: "Pipeline overflowing passed its `backlog` and skipped states." }
      - alertname: InformletConfigRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "The newest configuration is refused, and the host would not start with it." }
      - alertname: InformletPipelineFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: unsaved, reason: state, severity: critical }
            exp_annotations: { summary: "The output of pipeline unsaved is not current (state). `informlet status` says why." }
      - alertname: InformletChangesSkipped
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: skipping, severity: warning }
            exp_annotations: { summary: "Pipeline skipping gave up changes that it could not deliver." }
      - alertname: InformletStateNearlyFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: full, severity: warning }
            exp_annotations: { summary: "The state of pipeline full is near its limit. Name fewer `fields`." }
      - alertname: InformletRequestsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: flaky, grant: http.chat, severity: warning }
            exp_annotations: { summary: "Over a tenth of the requests of pipeline flaky to http.chat fail. `informlet history` has the answers." }
      - alertname: InformletMessagesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: bus, grant: nats.main, severity: warning }
            exp_annotations: { summary: "Over a tenth of the messages of pipeline bus to nats.main are not stored. `informlet history` says why." }
      - alertname: InformletTenantsUnwatched
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The host cannot watch Pipelines or Namespaces, so it does not notice changes to them. `informlet status` says why." }
      - alertname: InformletTenantsCrowdedOut
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Pipelines are stopped because together they need more than `tenants.limits.totalMemory`. Give the host more memory or more replicas." }
      - alertname: InformletTenantPipelineInTrouble
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: shop/all-wrong, tenant: shop, severity: info }
            exp_annotations: { summary: "The Pipeline shop/all-wrong is not doing all of its work. `kubectl describe` says why." }
