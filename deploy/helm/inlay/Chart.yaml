apiVersion: v2
name: inlay
description: An inference server for tensors, text, tables, images and generation on CPUs
version: 0.1.0
appVersion: 0.1.0
# The image has no shell, so its preStop hook is Kubernetes' own sleep.
kubeVersion: ">=1.30.0-0"
