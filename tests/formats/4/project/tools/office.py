from pathlib import Path

from casework import tool


@tool
def send(packet: str, document: str):
    """Ask for a document."""
    with Path("sent.txt").open("a") as file:
        file.write(f"{packet} {document}\n")
    return {"sent": document}
