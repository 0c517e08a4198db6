description: With no reply, a reminder goes and a nurse is asked. An urgent case escalates after 72 hours.
workflow: {name: prior-auth, case: {id: "101", files: records/no-test.txt}}
approvals: {ask: approve}
later: [{after: 73h}]
expect:
  - "effects.map(e, e.args.subject) == ['Information needed: request 101', 'Reminder: request 101']"
  - status == 'paused' && reviews.map(r, r.group) == ['nurses']
  - escalated.map(e, e.group) == ['senior-nurses']
