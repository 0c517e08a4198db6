"""Bundles and the catalogue."""

from casework.api.operation import Operation
from casework.service.bundling import bundles, catalogue

OPERATIONS = [
    Operation("GET", "/bundle", bundles.export),
    Operation("GET", "/bundles", bundles.list_installed),
    Operation("POST", "/bundles", bundles.install),
    Operation("DELETE", "/bundles/{name}", bundles.remove),
    Operation("GET", "/catalogue", catalogue.entries),
]
