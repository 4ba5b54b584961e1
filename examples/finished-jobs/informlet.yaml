# Deletes each Job, with its Pods, a day after it has completed or failed.
# A Job can ask for another time with an annotation, such as example.com/keep=7d.
pipelines:
  old-jobs:
    plugin: expire
    watch:
      - kind: Job
        fields: [metadata.annotations, status.conditions]
    config:
      at: |
        (.metadata.annotations."example.com/keep" // "1d" | duration) as $keep
        | .status.conditions[]?
        | select((.type == "Complete" or .type == "Failed") and .status == "True")
        | .lastTransitionTime | timestamp + $keep
    allow:
      delete: [{ kind: Job, namespaces: ["*"] }]
