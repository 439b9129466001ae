# The right to run Jobs, for `before` and `verify`. Bind it in each namespace that needs it:
#
#   kubectl create rolebinding tagwake-jobs -n shop --clusterrole tagwake-jobs --serviceaccount tagwake:tagwake-indexer
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rbac.yaml]
