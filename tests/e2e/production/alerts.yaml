# For `promtool test rules`: each alert fires for the series named after it, and for no other.
rule_files: [../../../deploy/alerts.yaml]
tests:
  - input_series:
      - { series: 'informlet_pipeline_synced{pipeline="unsynced",instance="a"}', values: 0x30 }
      - { series: 'informlet_pipeline_standby{pipeline="unsynced",instance="a"}', values: 0x30 }
      - { series: 'informlet_pipeline_standby{pipeline="leaderless",instance="a"}', values: 1x30 }
      - { series: 'informlet_pipeline_standby{pipeline="leaderless",instance="b"}', values: 1x30 }
      - { series: 'informlet_pipeline_standby{pipeline="led",instance="a"}', values: 0x30 }
      - { series: 'informlet_pipeline_standby{pipeline="led",instance="b"}', values: 1x30 }
      - { series: 'informlet_pipeline_synced{pipeline="led",instance="b"}', values: 0x30 }
      - { series: 'informlet_queue_depth{pipeline="led",instance="b"}', values: 5000x30 }
      - { series: 'informlet_queue_depth{pipeline="behind"}', values: 5000x30 }
      - { series: 'informlet_commit_failures_total{pipeline="failing"}', values: 0+1x30 }
      - { series: 'informlet_commit_failures_total{pipeline="recovered"}', values: 9x30 }
      - { series: 'informlet_pipeline_refused{pipeline="refused"}', values: 1x30 }
      - { series: 'informlet_dead_letters{pipeline="dead"}', values: 1x30 }
      - { series: 'informlet_traps_total{pipeline="trapping"}', values: 0+1x30 }
      - { series: 'informlet_backlog_overflows_total{pipeline="overflowing"}', values: 0+1x30 }
      - { series: 'informlet_watch_failing{watch="failing"}', values: 1x30 }
      - { series: 'informlet_watch_last_contact_seconds{watch="silent"}', values: 0+60x30 }
      - { series: 'informlet_watch_last_contact_seconds{watch="quiet"}', values: 120x30 }
    promql_expr_test:
      - expr: count by (alertname, pipeline, watch) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="InformletPipelineNotSynced",pipeline="unsynced"}', value: 1 }
          - { labels: '{alertname="InformletNoLeader",pipeline="leaderless"}', value: 1 }
          - { labels: '{alertname="InformletQueueBehind",pipeline="behind"}', value: 1 }
          - { labels: '{alertname="InformletCommitsFailing",pipeline="failing"}', value: 1 }
          - { labels: '{alertname="InformletPipelineRefused",pipeline="refused"}', value: 1 }
          - { labels: '{alertname="InformletDeadLetters",pipeline="dead"}', value: 1 }
          - { labels: '{alertname="InformletPluginTrapping",pipeline="trapping"}', value: 1 }
          - { labels: '{alertname="InformletBacklogOverflowed",pipeline="overflowing"}', value: 1 }
          - { labels: '{alertname="InformletWatchStale",watch="failing"}', value: 1 }
          - { labels: '{alertname="InformletWatchStale",watch="silent"}', value: 1 }
