format: 1
name: claims
models:
  # A stand-in: plain rules and no AI, so that the example runs with no key. For a real model, put
  #   model: anthropic:claude-sonnet-5-5
  # in place of the `python` and `price` lines, and ANTHROPIC_API_KEY in .env.
  default:
    python: stand_in.py:reply
    price: {input: 0, output: 0}
  # A stand-in that calls every packet complete, to show the checks at work: `ask --model careless`.
  careless:
    python: stand_in.py:careless
    price: {input: 0, output: 0}
