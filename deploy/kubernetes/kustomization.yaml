# Two instances on a PostgreSQL database of yours. docs/deploy.md has the steps before the first start.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - disruption-budget.yaml
  - services.yaml

# Its name ends in a hash of the file, so a change restarts the instances.
configMapGenerator:
  - name: settlewatch
    files: [config.toml]

images:
  - name: settlewatch
    # Where you have pushed the image.
    newName: registry.example/settlewatch
    newTag: 0.1.0
