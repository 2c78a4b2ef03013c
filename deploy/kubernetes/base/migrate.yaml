apiVersion: batch/v1
kind: Job
metadata:
  name: warpmill-migrate
spec:
  # A Job cannot be changed, so it removes itself and the next `apply` makes it again.
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: migrate
          image: warpmill
          args: [db, upgrade]
