steps:
  - id: faxes
    for_each: input
    escalate: supervisors
    steps:
      - {id: file, set: {title: "Fax ${case.id}", keys: {member: M-4471}, due: 1m}}
      - {id: patience, wait: 1m}
      - {id: check, review: leads}
