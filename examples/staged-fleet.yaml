# Upgrades staging, watches it for a day, and then upgrades production once somebody else has approved.
apiVersion: poolroll/v1
kind: Upgrade
name: spring-patch
target: {version: "1.36"}
allowDowngrade: false
defaults:
  maxSurge: 25%
clusters:
  - name: staging
    labels: {env: staging}
    gke: {project: acme-staging, location: europe-west1, cluster: main}
  - name: east
    labels: {env: production}
    eks: {region: us-east-1, cluster: east}
    <<: &careful
      maxSurge: 2
      soak: 5m
  - name: west
    labels: {env: production}
    aks:
      subscription: 00000000-0000-0000-0000-000000000000
      resourceGroup: production
      cluster: west
    <<: *careful
stages:
  - {name: canary, selector: env=staging, wait: 1d}
  - {name: production, approval: true, allowSelfApproval: false}
