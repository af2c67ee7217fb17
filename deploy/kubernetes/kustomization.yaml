# Runs `toolyard mcp serve --http` in a cluster. docs/kubernetes.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - rights.yaml
  - network-policies.yaml
  - server.yaml
configMapGenerator:
  - name: toolyard-settings
    namespace: toolyard
    files: [config.toml]
images:
  - name: toolyard
    # The image that you have built from deploy/Dockerfile.
    newName: toolyard
    newTag: latest
