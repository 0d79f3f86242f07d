apiVersion: v2
name: wheelgate
description: A PyPI gateway, as one node with a volume or several on PostgreSQL and S3
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
