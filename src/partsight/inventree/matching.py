"""Matches the server's parts to the catalog's, by IPN or name."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from partsight.catalog import PartInfo
from partsight.inventree.client import InvenTreeClient, InvenTreeError
from partsight.inventree.records import RemotePart
from partsight.utils.names import fold_name, normalize_text


def _build_qualified_name(part: RemotePart) -> str:
    return normalize_text(f"{part.name} [id:{part.id}]")


class PartMatcher:
    """An IPN or name identifies a part only if no other part on the server has it."""

    def __init__(self, client: InvenTreeClient, parts: Iterable[PartInfo]) -> None:
        self._find_parts = cache(client.find_parts)
        self._owners: dict[str, set[str]] = defaultdict(set)
        for part in parts:
            for label in (part.name, *part.aliases):
                self._owners[fold_name(label)].add(part.name)

    def is_unique(self, label: str) -> bool:
        return bool(label.strip()) and len(self._find_parts(label)) == 1

    def get_label(self, part: RemotePart) -> str:
        """Returns the name of `part`, with its id if that name is not unique."""
        return normalize_text(part.name) if self.is_unique(part.name) else _build_qualified_name(part)

    def match_part(self, part: RemotePart) -> str | None:
        """Returns the catalog part that has the qualified name, the IPN or the name of `part` as a name or alias."""
        qualified_name = _build_qualified_name(part)
        for label in (qualified_name, part.ipn, part.name):
            names = sorted(self._owners.get(fold_name(label), ()))
            if names and (label == qualified_name or self.is_unique(label)):
                if len(names) > 1 and label not in names:
                    raise InvenTreeError(f"InvenTree's {label!r} could be {' or '.join(map(repr, names))}; rename one")
                return label if label in names else names[0]
        return None
