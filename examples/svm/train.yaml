# The training digits as 8-qubit ZZ states. See docs/measurements.md#example-a-quantum-kernel-svm.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpEncodeJob
metadata:
  name: svm-train
spec:
  input:
    uri: examples/digits-train.parquet
    features: ["pixel_*"]
    keep: [id, label]
  preprocess:
    steps:
      - {type: pca, components: 8}
      - {type: minmax, min: 0, max: 0.3}  # The range that choose.py picks.
  encoding: {method: qiskit-zz, qubits: 8, reps: 2}
  output: {uri: out/svm/train, dtype: complex128}
