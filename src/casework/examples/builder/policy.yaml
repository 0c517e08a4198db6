rules:
  - {subject: "agent:builder", target: "tool:authoring.*", effect: allow}
