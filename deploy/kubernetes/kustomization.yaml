# Needs the Secret of secret.example.yaml. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - serve.yaml
  - render.yaml

images:
  - name: prerenderd
    newName: prerenderd # where you pushed the image
    newTag: 0.2.0

# Its name holds a hash, so a change of settings rolls the pods.
configMapGenerator:
  - name: prerenderd
    files:
      - prerenderd.toml

patches:
  - path: pod.yaml
    target:
      kind: Deployment
