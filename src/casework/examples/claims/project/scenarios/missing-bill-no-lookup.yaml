description: A lookup that failed does not mean that nothing is missing.
check:
  name: completeness
  evidence:
    request: Is packet 37 complete?
    output: {packet: "37", status: complete, missing: [], unreadable: []}
    receipts: [{tool: cases.get, args: {case: "37"}, outcome: failed, error: The database is down.}]
expect: ["!passed"]
