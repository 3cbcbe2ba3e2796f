# What `join` installs, without its Secrets. An overlay sets the image and the data of settings.yaml: see ../examples.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - access.yaml
  - settings.yaml
  - daemonset.yaml
