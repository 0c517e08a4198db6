description: A request that a person rejects is never sent.
workflow:
  name: review-packets
  cases: [{id: "37", files: packet-37}]
approvals: {outreach.request_document: reject}
expect:
  - cases[0].outcome == 'incomplete'
  - size(effects) == 0
