"""What a toolset is, the types that reach outside, the built-ins and the sandboxes."""
