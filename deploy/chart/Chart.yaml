apiVersion: v2
name: airlock
description: MicroVM sandboxes, as API servers and nodes on your PostgreSQL and S3
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
