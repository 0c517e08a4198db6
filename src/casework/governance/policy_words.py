"""Policy's rules as sentences."""

from casework.definitions.policy import ApprovalRule, Cap, CheckRule, Rule

_UNITS = ("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)


def in_full(rule: Rule) -> str:
    return f"{sentence(rule)} when `{rule.when}`." if rule.when else sentence(rule)


def sentence(rule: Rule) -> str:
    """Up to its condition, if it has one."""
    who, what = subject(rule.subject), _target(rule.target)
    match rule:
        case Cap(concurrency=int(cases)):
            text = f"the organization works on at most {cases:,} {'case' if cases == 1 else 'cases'} at once"
        case Cap():
            amount = (
                f"use at most {rule.tokens:,} tokens" if rule.usd is None else f"spend at most {_dollars(rule.usd)}"
            )
            text = f"{'the organization' if rule.subject == 'organization' else who} may {amount} a {rule.per}"
        case CheckRule(target="request"):
            text = f"each request to {who} must pass the check {rule.check}"
        case CheckRule(target="answer"):
            text = f"each answer of {who} must pass the check {rule.check}"
        case CheckRule():
            text = f"before {who} may {what}, the call must pass the check {rule.check}"
        case ApprovalRule():
            text = f"{who} may {what} once {_approvers(rule)}"
        case _ if rule.effect == "allow":
            text = f"{who} may {what}"
        case _:
            text = f"nothing may {what}" if rule.subject == "organization" else f"{who} may not {what}"
    return text[0].upper() + text[1:] + ("" if rule.when else ".")


def subject(name: str) -> str:
    kind, _, own = name.partition(":")
    if kind in ("group", "user"):
        return f"work started by {'anyone in ' * (kind == 'group')}{own}"
    if kind == "organization":
        return "any agent or workflow"
    return f"any {kind}" if own == "*" else f"any {kind} named {own}" if {*own} & {*"*?["} else f"the {kind} {own}"


def _target(name: str) -> str:
    kind, _, own = name.partition(":")
    if kind == "tool":
        return "call any tool" if own in ("*", "*.*") else f"call {own}"
    return "reach the network from its shell" if kind == "network" else f"use the model {own}"


def _approvers(rule: ApprovalRule) -> str:
    text = f"someone in {rule.group}" if rule.approvers == 1 else f"{rule.approvers} people in {rule.group}"
    text += ", other than who started the run," * rule.not_requester
    text += " has approved" if rule.approvers == 1 else " have approved"
    if rule.expires is None:
        return text
    unit, size = next((each for each in _UNITS if rule.expires % each[1] == 0), _UNITS[-1])
    return f"{text}, within {rule.expires / size:,.15g} {unit}{'s' * (rule.expires != size)}"


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if round(amount, 2) == amount else f"${amount:,.6f}".rstrip("0")
