import re
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casework.tools.names import wire_name

ACCEPTED = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
NAMES = st.text(st.characters(), max_size=90) | st.text("ab._-/ 1é", max_size=90)


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        ("claims.lookup", "claims__lookup"),
        ("handoff", "handoff"),
        ("front-desk.run", "front-desk__run"),
        ("payer.triage.check_gold_card", "payer__triage__check_gold_card"),
    ],
)
def test_an_ordinary_name_has_no_hash(tool, name):
    assert wire_name(tool) == name


def test_a_hashed_name_stays_readable_and_never_changes():
    assert wire_name("pets.find pet by id") == "pets__find_pet_by_id___7mnsbzr3raq6"
    assert wire_name("twilio.ListSipAuthRegistrationsCredentialListMappingForAccount.v2") == (
        "twilio__ListSipA-dentialListMappingForAccount__v2___qr5ti3muxbea"
    )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(NAMES, NAMES)
def test_any_names_become_distinct_names_that_providers_accept(prefix, ending):
    # A server may also name a tool after what another tool becomes.
    tools = {prefix, ending, prefix + ending, prefix + "." + ending, prefix + "__" + ending, wire_name(prefix)}
    names = {wire_name(tool) for tool in tools}
    assert len(names) == len(tools)
    assert all(ACCEPTED.fullmatch(name) for name in names)


def test_no_arrangement_of_separators_is_ambiguous():
    tools = ["".join(letters) for length in range(8) for letters in product("a._-", repeat=length)]
    assert len({wire_name(tool) for tool in tools}) == len(tools)
