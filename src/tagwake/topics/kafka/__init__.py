"""The log on a Kafka-compatible broker."""
