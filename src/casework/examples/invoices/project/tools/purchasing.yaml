type: openapi
spec: purchasing.openapi.yaml
base_url: ${setup.purchasing_url}
effects: {getOrder: read, schedulePayment: write}
empty_on: [404]
key: {schedulePayment: "${args.supplier}/${args.invoice}"}   # an invoice is paid once, whichever batch it comes in
