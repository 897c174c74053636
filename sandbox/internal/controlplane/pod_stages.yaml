# Starts a pod, and later follows changes to its annotation. A pod that something else marked as
# not Ready, like the node controller, stays so unless its annotation says "True".
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-ready}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.annotations["sandbox.poolroll.io/ready"] as $wanted
            | ([.status.conditions[]? | select(.type == "Ready")][0]) as $ready
            | .metadata.deletionTimestamp == null and (.status.phase == "Pending" or (.status.phase == "Running" and
            if $ready.status == "True" then $wanted == "False"
            else $wanted == "True" or ($wanted != "False" and $ready.reason == "ContainersNotReady") end))
          operator: In
          values: ["true"]
  delay:
    durationMilliseconds: 0
    durationFrom:
      jq: {expression: '.metadata.annotations["pod-ready.stage.kwok.x-k8s.io/delay"]'}
  steps:
    - patch:
        subresource: status
        root: status
        type: strategic
        template: |
          {{ $now := Quote Now }}
          {{ $ready := ne (dig "metadata" "annotations" "sandbox.poolroll.io/ready" "" .) "False" }}
          phase: Running
          conditions:
          - {type: Initialized, status: "True", lastTransitionTime: {{ $now }}}
          {{ range list "ContainersReady" "Ready" }}
          - type: {{ . }}
            status: {{ ternary "True" "False" $ready | Quote }}
            reason: {{ ternary "" "ContainersNotReady" $ready | Quote }}
            lastTransitionTime: {{ $now }}
          {{ end }}
          {{ range .spec.readinessGates }}
          - {type: {{ Quote .conditionType }}, status: "True", lastTransitionTime: {{ $now }}}
          {{ end }}
          containerStatuses:
          {{ range .spec.containers }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            ready: {{ $ready }}
            started: true
            restartCount: 0
            state: {running: {startedAt: {{ $now }}}}
          {{ end }}
          {{ if eq .status.phase "Pending" }}
          startTime: {{ $now }}
          {{ with NodeIPsWith .spec.nodeName }}
          hostIP: {{ index . 0 | Quote }}
          {{ end }}
          {{ with PodIPsWith .spec.nodeName (or .spec.hostNetwork false) .metadata.uid .metadata.name .metadata.namespace }}
          podIP: {{ index . 0 | Quote }}
          {{ end }}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-complete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.deletionTimestamp == null and .status.phase == "Running"
            and any(.metadata.ownerReferences[]?; .kind == "Job")
            and any(.status.conditions[]?; .type == "Ready" and .status == "True")
            and .metadata.annotations["sandbox.poolroll.io/ready"] != "False"
          operator: In
          values: ["true"]
  delay:
    durationMilliseconds: 1000
    durationFrom:
      jq: {expression: '.metadata.annotations["pod-complete.stage.kwok.x-k8s.io/delay"]'}
  steps:
    - patch:
        subresource: status
        root: status
        type: strategic
        template: |
          {{ $now := Quote Now }}
          phase: Succeeded
          conditions:
          - {type: ContainersReady, status: "False", reason: PodCompleted, lastTransitionTime: {{ $now }}}
          - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: {{ $now }}}
          containerStatuses:
          {{ range .spec.containers }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            ready: false
            started: false
            restartCount: 0
            state: {terminated: {exitCode: 0, reason: Completed, finishedAt: {{ $now }}}}
          {{ end }}
---
# Confirms a deletion as a kubelet does, with a grace period of 0. Finalizers still hold the pod.
# It does so once: kwok deletes by name, and a second time would hit a StatefulSet's next pod.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-delete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: .metadata.deletionTimestamp != null and .metadata.deletionGracePeriodSeconds != 0
          operator: In
          values: ["true"]
  delay:
    durationMilliseconds: 0
    durationFrom:
      jq: {expression: '.metadata.annotations["pod-delete.stage.kwok.x-k8s.io/delay"]'}
  steps:
    - delete: true
