# The training digits 0 to 3 as 4-qubit states. See docs/measurements.md#example-a-pennylane-classifier.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpEncodeJob
metadata:
  name: pennylane-train
spec:
  input:
    uri: examples/digits-train.parquet
    features: ["pixel_*"]
    keep: [label]
    filters: [{column: label, max: 3}]
  preprocess:
    steps:
      - {type: pca, components: 4}
      - {type: minmax, min: 0, max: 3.14159, clip: true}
  encoding: {method: pennylane-angle, rotation: ry}
  output: {uri: out/pennylane/train}
