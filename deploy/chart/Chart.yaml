apiVersion: v2
name: consdb-pipelines
description: Dagster pipelines that keep observatory databases complete and correct
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
