"""Every operation of the REST API."""

from casework.api.operations import authoring, automations, bundles, identity, work

OPERATIONS = [operation for area in (work, identity, authoring, bundles, automations) for operation in area.OPERATIONS]
