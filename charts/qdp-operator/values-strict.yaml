# For a cluster that tenants share. Give Helm this file before your own values.
# docs/operating.md#the-policy explains each key. In a list of names, * matches any text.
policy:
  # Another account may hold a cloud identity that is not the tenant's.
  serviceAccounts: [default]
  # The chart's own workerImage is always allowed.
  images: []
  # No job may put itself ahead of other tenants' pods.
  priorityClasses: []
  # A Secret must still have the label qdp-encode.dev/storage=true.
  secrets: ["*"]
  # Exact URLs, and the word aws for AWS S3. A store must be listed here even if it is in storage.allowedEndpoints.
  endpoints: [aws]
  # An autoscaled job's head holds a Kubernetes token that can patch pods.
  autoscaling: false

  # configMaps and volumeClaims are left out, which allows any in the job's namespace.
  # csiDrivers is left out, which allows none.

  # A namespace's key replaces the one above, and it keeps the others.
  # namespaces:
  #   team-a:
  #     serviceAccounts: [default, s3-writer]
  #     images: ["registry.example.com/team-a/*"]
  #     endpoints: [aws, "https://minio.team-a.example.com"]
