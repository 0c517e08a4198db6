steps:
  - id: bills
    for_each: input
    outcome: string(steps.read.output.total)
    steps:
      - {id: read, script: total.py}
      - {id: check, review: leads, of: read, decisions: [pay, refuse]}
