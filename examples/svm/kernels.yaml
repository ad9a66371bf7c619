# The two matrices of the SVM, from the outputs of train.yaml and test.yaml. See docs/measurements.md#kernel-jobs.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpKernelJob
metadata:
  name: svm-fit
spec:
  rows: out/svm/train
  output: {uri: out/svm/fit}
---
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpKernelJob
metadata:
  name: svm-predict
spec:
  rows: out/svm/test
  columns: out/svm/train
  output: {uri: out/svm/predict}
