# What kwok does in place of kubelets. At most one Stage may match an object: kwok picks among
# several at random.

# A Node's Ready condition follows its annotation, and is True without one. Only what is missing
# is filled in, so the kubelet's version and the capacity stay as they were registered.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-status}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq:
          key: >-
            (.metadata.annotations["sandbox.poolroll.io/ready"] | if . == "False" or . == "Unknown" then . else "True" end) as $wanted
            | .status.phase == "Running" and any(.status.conditions[]?; .type == "Ready" and .status == $wanted)
          operator: In
          values: ["false"]
  steps:
    - patch:
        subresource: status
        root: status
        type: strategic
        template: |
          {{ $now := Now }}
          {{ $wanted := dig "metadata" "annotations" "sandbox.poolroll.io/ready" "" . }}
          phase: Running
          conditions:
          {{ range NodeConditions }}
          - type: {{ .type }}
            lastHeartbeatTime: {{ Quote $now }}
            lastTransitionTime: {{ Quote $now }}
            {{ if and (eq .type "Ready") (eq $wanted "False") }}
            status: "False"
            reason: KubeletNotReady
            message: container runtime network not ready
            {{ else if and (eq .type "Ready") (eq $wanted "Unknown") }}
            status: Unknown
            reason: NodeStatusUnknown
            message: Kubelet stopped posting node status.
            {{ else }}
            status: {{ Quote .status }}
            reason: {{ Quote .reason }}
            message: {{ Quote .message }}
            {{ end }}
          {{ end }}
          {{ if not .status.addresses }}
          addresses: [{type: InternalIP, address: {{ Quote NodeIP }}}]
          {{ end }}
          {{ if not (or .status.capacity .status.allocatable) }}
          capacity: {cpu: "32", memory: 128Gi, pods: "110"}
          allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-heartbeat}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq:
          key: >-
            (.metadata.annotations["sandbox.poolroll.io/ready"] | if . == "False" or . == "Unknown" then . else "True" end) as $wanted
            | $wanted != "Unknown" and .status.phase == "Running" and any(.status.conditions[]?; .type == "Ready" and .status == $wanted)
          operator: In
          values: ["true"]
  delay: {durationMilliseconds: STATUS_UPDATE_MILLISECONDS}
  steps:
    - patch:
        subresource: status
        root: status
        type: strategic
        template: |
          conditions: [{type: Ready, lastHeartbeatTime: {{ Quote Now }}}]
