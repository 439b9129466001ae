apiVersion: v2
name: tagwake
description: Updates Kubernetes workloads when an image tag moves
type: application
version: 0.2.0
appVersion: 0.2.0
