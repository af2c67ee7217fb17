apiVersion: v1
kind: ServiceAccount
metadata:
  name: toolyard
  namespace: toolyard
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: toolyard
  namespace: toolyard-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [toolyard-no-network]
    verbs: [get]
  # If `kubernetes_storage_class` is set, add `create`, `get` and `list` on persistentvolumeclaims.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: toolyard
  namespace: toolyard-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: toolyard
subjects:
  - kind: ServiceAccount
    name: toolyard
    namespace: toolyard
