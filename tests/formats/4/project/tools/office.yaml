type: code
module: office.py
bind: {send: {packet: "${case.id}"}}
key: {send: "${case.id}/${args.document}"}
