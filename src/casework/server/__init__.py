"""`casework serve`: REST, MCP, A2A and webhooks. Each parses a request, calls the service, and answers."""
