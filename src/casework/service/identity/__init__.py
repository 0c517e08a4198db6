"""Organizations, people, sign-in, secrets and the operator's code."""
