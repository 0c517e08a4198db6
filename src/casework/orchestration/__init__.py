"""Workflow steps, fan-out, conversations, the DBOS adapter and leases."""
