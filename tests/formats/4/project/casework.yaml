format: 1
models:
  default: {python: 'model.py:reply'}
