# All that deadheat needs inside the cluster, in one namespace. It reads no Secret and nothing of the nodes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deadheat
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: deadheat
rules:
  - apiGroups: [batch] # Each launch is a Job of one pod, whose deadline deadheat keeps putting off.
    resources: [jobs]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""] # To ask which GPU a pod has, and to load Ollama's model.
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""] # To say why a pod does not start.
    resources: [events]
    verbs: [list]
  - apiGroups: [""] # Each goes when its Job does.
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deadheat
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: deadheat
subjects:
  - kind: ServiceAccount
    name: deadheat
