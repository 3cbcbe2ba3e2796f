# What `init` installs. An overlay sets the image and the data of settings.yaml: see ../examples.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crd.yaml
  # These three need Kubernetes 1.30.
  - placement-policy.yaml
  - placement-crd.yaml
  - namespace-policy.yaml
  - rbac.yaml
  - settings.yaml
  - service.yaml
  - agents-service.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - api-service.yaml
