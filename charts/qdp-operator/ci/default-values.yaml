# Only what is required.
image: {repository: registry.example.com/qdp-operator}
workerImage: {repository: registry.example.com/qdp-worker}
