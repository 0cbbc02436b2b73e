"""Judge the deployments of an inventory on the traffic that Prometheus recorded."""
