# Cuts off the pods of workspaces that were opened with `network: false`. toolyard checks that this is unchanged.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: toolyard-no-network
  namespace: toolyard-sandboxes
spec:
  podSelector:
    matchLabels:
      toolyard.network: none
  policyTypes: [Ingress, Egress]
---
# Commands reach a sandbox through its kubelet, so no pod needs to connect to one, and no task can reach another's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: toolyard-no-ingress
  namespace: toolyard-sandboxes
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
# Keeps sandboxes from connecting to the server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: toolyard-not-from-sandboxes
  namespace: toolyard
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: NotIn
                values: [toolyard-sandboxes]
