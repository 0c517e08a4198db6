description: The note says that a bill is enclosed, and none is. Once a person approves, one request goes out.
workflow:
  name: review-packets
  cases: [{id: "37", files: packet-37}]
approvals: {outreach.request_document: approve}
expect:
  - cases[0].outcome == 'incomplete'
  - cases[0].steps.assess.output.missing == ['itemized bill']
  - size(approvals) == 1
  - size(effects) == 1 && effects[0].args.packet == '37' && effects[0].args.document == 'itemized bill'
