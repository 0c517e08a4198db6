"""The gate, policy, approvals, effects and budgets."""
