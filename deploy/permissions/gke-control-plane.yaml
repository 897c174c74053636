# What a cluster with upgradeControlPlane needs beside gke.yaml, whose container.clusters.update
# already covers the upgrade and the maintenance exclusion. Enable recommender.googleapis.com too.
#   gcloud iam roles create poolrollControlPlane --project PROJECT --file gke-control-plane.yaml
title: poolroll control plane
description: Reads what stands against an upgrade of a GKE control plane.
stage: GA
includedPermissions:
  - recommender.containerDiagnosisInsights.list
