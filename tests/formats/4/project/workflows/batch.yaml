steps:
  - id: packets
    for_each: input
    outcome: "'asked'"
    steps:
      - {id: work, agent: clerk, task: "Work on packet ${case.id}."}
