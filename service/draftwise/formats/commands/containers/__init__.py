"""Find engine invocations in scripts, `docker run`, Compose, Kubernetes and Helm charts."""
