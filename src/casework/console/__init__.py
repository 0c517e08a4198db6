"""The web console: pages that parse, call the service and show."""
