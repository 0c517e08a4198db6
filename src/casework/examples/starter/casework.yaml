format: 1
name: starter
models:
  default:
    # A stand-in: plain rules and no AI. For a real model, put the next line in its place, and ANTHROPIC_API_KEY in .env.
    # model: anthropic:claude-sonnet-5-5
    python: stand_in.py:reply
