# Whoever may make pods in a namespace can read its secrets. So the server and its token are in one namespace, and the
# server has rights only in the other.
apiVersion: v1
kind: Namespace
metadata:
  name: toolyard
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: toolyard-sandboxes
  labels:
    # This lets commands run as root in their pod. With `kubernetes_restricted = true`, it can be `restricted`.
    pod-security.kubernetes.io/enforce: baseline
