# All that a quantum-kernel SVM needs: the training and test digits as states, and a kernel matrix for each.
# Apply them together. Each job waits, with no pods, for the outputs that it reads.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpEncodeJob
metadata:
  name: svm-train
spec:
  input:
    uri: s3://data/svm/digits-train.parquet
    features: ["pixel_*"]
    keep: [id, label]
  preprocess:
    steps:
      - {type: pca, components: 8}
      - {type: minmax, min: 0, max: 0.3}
  encoding: {method: qiskit-zz, qubits: 8, reps: 2}
  output: {uri: s3://states/svm/train, dtype: complex128}
  storage: {endpoint: "http://minio.minio:9000", secretName: minio}
---
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpEncodeJob
metadata:
  name: svm-test
spec:
  input:
    uri: s3://data/svm/digits-test.parquet
    features: ["pixel_*"]
    keep: [id, label]
  preprocess: {from: s3://states/svm/train}
  encoding: {method: qiskit-zz, qubits: 8, reps: 2}
  output: {uri: s3://states/svm/test, dtype: complex128}
  storage: {endpoint: "http://minio.minio:9000", secretName: minio}
---
# To fit the SVM: the training rows against themselves.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpKernelJob
metadata:
  name: svm-train
spec:
  rows: s3://states/svm/train
  output: {uri: s3://states/svm/train-kernel}
  storage: {endpoint: "http://minio.minio:9000", secretName: minio}
---
# To predict: the test rows against the training rows.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpKernelJob
metadata:
  name: svm-test
spec:
  rows: s3://states/svm/test
  columns: s3://states/svm/train
  output: {uri: s3://states/svm/test-kernel}
  storage: {endpoint: "http://minio.minio:9000", secretName: minio}
