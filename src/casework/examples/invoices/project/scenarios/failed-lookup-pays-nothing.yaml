description: When the purchasing service is down, the invoice fails. It is neither paid nor said to have no order.
workflow:
  name: pay-invoices
  case: {id: "0001", fields: {amount: 349.7}, files: inbox/EP-311.txt}
tools:
  purchasing.getOrder: [{error: The service is down.}]
expect:
  - status == 'failed' && steps.order.status == 'failed'
  - size(effects) == 0
