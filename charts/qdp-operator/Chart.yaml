apiVersion: v2
name: qdp-operator
description: Runs QdpEncodeJobs and QdpKernelJobs as KubeRay RayJobs.
type: application
version: 0.2.0
appVersion: 0.2.0
