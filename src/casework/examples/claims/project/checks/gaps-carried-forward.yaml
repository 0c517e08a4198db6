type: rule
rule: handoffs.exists(h, h.step == 'findings' && sets.equivalent(h.output.missing, output.missing))
message: The claims review did not agree with the findings on what is missing.
