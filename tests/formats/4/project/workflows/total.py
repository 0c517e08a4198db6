def run(args):
    return {"total": 100}
