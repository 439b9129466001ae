# The committer, for `write: git`. It needs the namespace `tagwake`. Add your repositories to your own kustomization:
#
#   configMapGenerator:
#     - name: tagwake-git
#       namespace: tagwake
#       files: [git.yaml]
#
# The Secret tagwake-git holds the tokens, and tagwake-git-files any keys, which are then in /git-files.
# With overlays/single, use components/git-single in its place.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: tagwake
resources: [rbac.yaml, policy.yaml, deployment.yaml]
