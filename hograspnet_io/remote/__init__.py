"""Reading over a network: retries, connections that survive a fork, and caches."""
