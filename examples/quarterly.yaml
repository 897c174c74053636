# Takes whole clusters to 1.36: control planes, EKS add-ons and nodes, staging first.
apiVersion: poolroll/v1
kind: Upgrade
name: quarterly
target: {version: "1.36"}
upgradeControlPlane: true
allowDowngrade: false
hooks:
  before:
    - name: backup
      timeout: 1h
      manifest: |
        apiVersion: batch/v1
        kind: Job
        metadata: {name: backup, namespace: velero}
        spec:
          template:
            spec:
              serviceAccountName: velero
              containers:
                - name: backup
                  image: example.com/velero:1.17
                  command: [/velero, backup, create, --from-schedule=daily, --wait]
clusters:
  - name: staging
    labels: {env: staging}
    gke: {project: acme, location: us-west1, cluster: staging}
  - name: east
    eks: {region: us-east-1, cluster: east}
    addOns:
      - {name: aws-ebs-csi-driver, skip: true}
  - name: europe
    aks: {subscription: 00000000-0000-0000-0000-000000000000, resourceGroup: production, cluster: europe}
stages:
  - {name: staging, selector: env=staging, wait: 1d}
  - {name: production, approval: true}
