"""From a workload, or an ImageStream, to what the topics say of it."""
