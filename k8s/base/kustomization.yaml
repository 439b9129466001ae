# The indexer, the reactor and the notifier on your Kafka. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tagwake
resources: [namespace.yaml, definitions.yaml, rbac.yaml, indexer.yaml, reactor.yaml, notifier.yaml, network.yaml]
configMapGenerator:
  - name: tagwake
    literals:
      - TAGWAKE_BROKERS=kafka.kafka.svc:9092
