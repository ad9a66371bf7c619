# Answers rows with the states that manifests/examples/cpu.yaml would store for them. See docs/outputs.md#serving.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: digits
spec:
  serveConfigV2: |
    applications:
      - name: encode
        import_path: qdp.cluster.serve:app
        args:
          uri: s3://states/digits-cpu
          storage: {endpoint: "http://minio.minio:9000"}
          maxRows: 1024
        deployments:
          - name: Encoder
            num_replicas: 1
            ray_actor_options: {num_cpus: 1}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}  # For Ray's own ports. The service's port is open to the cluster.
    headGroupSpec:
      rayStartParams: {num-cpus: "0", object-store-memory: "268435456"}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: &pod-security {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          volumes: &volumes [{name: tmp, emptyDir: {}}]
          containers:
            - &container
              name: ray
              image: qdp-worker-cpu
              envFrom: [{secretRef: {name: minio}}]
              resources:
                requests: {cpu: 250m, memory: 2Gi}
                limits: {cpu: 2, memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                readOnlyRootFilesystem: true
              volumeMounts: [{name: tmp, mountPath: /tmp}]
              # KubeRay 1.5 would probe with wget, which the image lacks.
              readinessProbe: {httpGet: {path: /api/healthz, port: 52365}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 10}
              livenessProbe: {httpGet: {path: /api/healthz, port: 52365}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 120}
    workerGroupSpecs:
      - groupName: encoders
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {num-cpus: "1", object-store-memory: "268435456"}
        template:
          spec:
            automountServiceAccountToken: false
            securityContext: *pod-security
            volumes: *volumes
            containers:
              - <<: *container
                # KubeRay's own probe for a service's workers needs wget, which the image lacks.
                readinessProbe:
                  httpGet: {path: /-/healthz, port: 8000}
                  periodSeconds: 2
