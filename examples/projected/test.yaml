# The same measurements of the test digits, with the scaling that was fitted to the training digits.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpEncodeJob
metadata:
  name: projected-test
spec:
  input:
    uri: examples/digits-test.parquet
    features: ["pixel_*"]
    keep: [id, label]
  preprocess: {from: out/projected/train}
  encoding: {method: qiskit-zz, entanglement: linear}
  measure: {observables: [X, Y, Z]}
  output: {uri: out/projected/test}
