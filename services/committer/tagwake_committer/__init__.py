"""The committer: writes proposed images to Git, wakes Argo CD or Flux, and reports how far each has come."""
