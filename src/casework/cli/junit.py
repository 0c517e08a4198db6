"""Scenario results as JUnit XML."""

import re
from xml.etree import ElementTree

from casework.values import JsonObject, dumps

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def report(results: list[JsonObject]) -> bytes:
    totals = {
        "tests": str(len(results)),
        "failures": str(sum(not result["passed"] for result in results)),
        "errors": "0",
        "time": f"{sum(result['seconds'] for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="casework", skipped="0")
    for result in results:
        name, seconds = result["name"], str(result["seconds"])
        case = ElementTree.SubElement(
            suite, "testcase", classname="scenarios", name=name, file=f"scenarios/{name}.yaml", time=seconds
        )
        if failures := result["failures"]:
            released = [f"Released: {dumps(result['released'])}"] if result.get("released") else []
            ElementTree.SubElement(case, "failure", message=failures[0]).text = "\n".join([*failures, *released])
        rate = [f"Pass rate: {result['pass_rate']:.0%} of {result['attempts']}."] if result["attempts"] > 1 else []
        if lines := [*rate, *result["notes"]]:
            ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return ('<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_XML.sub("\ufffd", text) + "\n").encode()
