"""The loop, its context, plans and handoffs."""
