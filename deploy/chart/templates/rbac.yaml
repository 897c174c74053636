{{- /* A roll's rights. docs/architecture.md says what each is for. */ -}}
{{- $subjects := .Values.rbac.subjects -}}
{{- if and .Values.worker.enabled .Values.worker.localContext -}}
  {{- $subjects = append $subjects (dict "kind" "ServiceAccount" "name" (print (include "poolroll.name" .) "-worker") "namespace" .Release.Namespace) -}}
{{- end -}}
{{- $name := print (include "poolroll.clusterName" .) ":roll" | quote -}}
{{- $hooks := print (include "poolroll.clusterName" .) ":hooks" | quote -}}
{{- $labels := include "poolroll.labels" (list . "worker") -}}
{{- if $subjects -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, serviceaccounts], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}
  {{- if .Values.rbac.forceDelete }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  {{- if .Values.rbac.secondReplica }}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, patch]}
  {{- end }}
  {{- if .Values.rbac.karpenter }}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [get, list, patch]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [get, list, create, patch, delete]}
  {{- end }}
  {{- if .Values.rbac.controlPlane }}
  - {nonResourceURLs: [/metrics], verbs: [get]}
  {{- end }}
  {{- if .Values.rbac.federatedHpa }}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch, create, update, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{- toYaml $subjects | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-system
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete{{ if .Values.rbac.federatedHpa }}, list{{ end }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: kube-system
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- range .Values.rbac.hookNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $hooks }}
  namespace: {{ quote . }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $hooks }}
  namespace: {{ quote . }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $hooks }}}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}
{{- else if or .Values.rbac.forceDelete .Values.rbac.secondReplica .Values.rbac.karpenter .Values.rbac.controlPlane .Values.rbac.hookNamespaces -}}
{{- fail "the rights that rbac turns on would go to nobody; set rbac.subjects or worker.localContext" -}}
{{- end }}
