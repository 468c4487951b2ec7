# Three replicas behind a headless Service, sharing Valkey. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - kubernetes/toolpool.yaml
  - kubernetes/valkey.yaml

# A change to either file rolls the pods that use it.
configMapGenerator:
  - name: toolpool
    files: [toolpool.yaml]
  - name: valkey
    files: [valkey.conf]

images:
  - name: toolpool
    newName: registry.example.com/toolpool # where you pushed the Dockerfile's image
    newTag: dev
