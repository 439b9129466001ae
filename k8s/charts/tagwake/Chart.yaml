apiVersion: v2
name: tagwake
description: Updates Kubernetes workloads when an image tag moves
type: application
version: 0.1.0
appVersion: 0.1.0
