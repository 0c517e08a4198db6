type: code
module: payer.py
effects: {find_provider: read}
