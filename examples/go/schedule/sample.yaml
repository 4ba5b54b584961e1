apiVersion: example.com/v1
kind: Schedule
metadata: { namespace: default, name: backup }
spec:
  every: 1h
  keep: 3
  job:
    template:
      spec:
        restartPolicy: Never
        containers: [{ name: main, image: "backup:1" }]
