# X, Y and Z on each of 64 qubits, one for each pixel of the training digits. See docs/measurements.md#example-a-projected-kernel.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpEncodeJob
metadata:
  name: projected-train
spec:
  input:
    uri: examples/digits-train.parquet
    features: ["pixel_*"]
    keep: [id, label]
  preprocess:
    steps:
      - {type: minmax, min: 0, max: 0.1}  # The range that choose.py picks.
  encoding: {method: qiskit-zz, entanglement: linear}
  measure: {observables: [X, Y, Z]}
  output: {uri: out/projected/train}
