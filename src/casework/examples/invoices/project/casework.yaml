format: 1
name: invoices
setup:
  purchasing_url: {type: string, label: Address of the purchasing service}
models:
  # A stand-in: plain rules and no AI, which read only this example's layout. For a real model, put
  #   model: anthropic:claude-sonnet-5-5
  # in place of the `python` and `price` lines, and ANTHROPIC_API_KEY in .env.
  default:
    python: invoice_stand_in.py:reply
    price: {input: 0, output: 0}
