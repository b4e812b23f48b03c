"""Requests to an InvenTree server, through its own Python client."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin, urlsplit

from pydantic import BaseModel, ValidationError

from partsight.errors import ConnectionFailedError, PartsightError, require_extra
from partsight.inventree.records import BomLine, Location, Record, RemotePart, StockItem
from partsight.io.validation import format_validation_error
from partsight.utils.names import fold_name

HOST_VARIABLE, TOKEN_VARIABLE = "INVENTREE_API_HOST", "INVENTREE_API_TOKEN"
MAX_RECORDS = 20_000
_PAGE_SIZE = 250
_TIMEOUT_S = 30
_MAX_LISTED_MATCHES = 5

# Without a handler, Python prints the client's log records, which repeat the errors that are raised here.
logging.getLogger("inventree").addHandler(logging.NullHandler())


class InvenTreeError(PartsightError):
    """An InvenTree server rejects a request, or a reference matches none or several of its records."""


class _Page[T](BaseModel):
    count: int
    results: list[T]


def is_configured() -> bool:
    return bool(os.environ.get(HOST_VARIABLE) and os.environ.get(TOKEN_VARIABLE))


def _parse_id(reference: str) -> int | None:
    match = re.fullmatch(r"id:(\d{1,9})", reference.strip(), re.IGNORECASE)
    return int(match[1]) if match else None


def _select_one[T: (RemotePart, Location)](matches: Sequence[T], kind: str, reference: str) -> T:
    if not matches:
        raise InvenTreeError(f"InvenTree has no {kind} {reference!r}")
    if len(matches) > 1:
        choices = ", ".join(
            f"id:{one.id} ({one.path if isinstance(one, Location) else one.ipn or one.name})"
            for one in matches[:_MAX_LISTED_MATCHES]
        )
        raise InvenTreeError(f"InvenTree has {len(matches)} {kind}s {reference!r}; give one of: {choices}")
    return matches[0]


class InvenTreeClient:
    """Errors are `InvenTreeError`, or `ConnectionFailedError` if there is no valid reply. Neither shows the token."""

    def __init__(self, url: str, token: str) -> None:
        with require_extra("inventree", "InvenTree"):
            from inventree.api import InvenTreeAPI
        if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url.strip(), re.IGNORECASE):
            raise InvenTreeError(f"{HOST_VARIABLE} must be a URL such as https://inventree.example.org, with no login")
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise InvenTreeError(f"{TOKEN_VARIABLE} must be an API token, without spaces")
        self.url = url.strip()
        with self._translate_errors():
            self._api = InvenTreeAPI(self.url, token=token.strip(), timeout=_TIMEOUT_S, connect=False)
            # `connect` would replace the cause of a failure with a general message.
            self._api.connected = self._api.testServer()
        if not self._api.connected:
            raise ConnectionFailedError(f"{self.url}: cannot be reached, or its certificate is not trusted")

    @classmethod
    def from_environment(cls) -> Self:
        if not is_configured():
            raise InvenTreeError(f"set {HOST_VARIABLE} to the server's URL, and {TOKEN_VARIABLE} to an API token")
        return cls(os.environ[HOST_VARIABLE], os.environ[TOKEN_VARIABLE])

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        import requests

        try:
            yield
        except requests.HTTPError as error:
            # The client's exception contains the request's headers, so it must not be chained or printed.
            status, body = error.args[0]["status_code"], " ".join(error.args[0]["body"].split())
            if status >= 500:
                raise ConnectionFailedError(f"{self.url}: failed with status {status}") from None
            causes = {401: f"rejects {TOKEN_VARIABLE}", 403: "denies the token's user the permission for this"}
            cause = causes.get(status, f"rejects the request with status {status}: {body[:200]}")
            raise InvenTreeError(f"{self.url}: {cause}") from None
        except requests.Timeout:
            raise ConnectionFailedError(f"{self.url}: did not reply within {_TIMEOUT_S} s") from None
        except requests.ConnectionError:
            raise ConnectionFailedError(f"{self.url}: the connection failed") from None
        except ValidationError as error:
            raise ConnectionFailedError(f"{self.url}: invalid reply ({format_validation_error(error)})") from None
        except requests.RequestException, ValueError, AttributeError:
            raise ConnectionFailedError(f"{self.url}: does not reply as InvenTree with API 206 or later") from None

    def _list_records[T: Record](
        self, model: type[T], path: str, max_count: int | None = None, **filters: Any
    ) -> list[T]:
        """Reads all pages, or the first `max_count` records. The client's `list` methods would hide errors."""
        records: list[T] = []
        while True:
            parameters = {**filters, "limit": max_count or _PAGE_SIZE, "offset": len(records)}
            with self._translate_errors():
                page = _Page[model].model_validate(self._api.get(path, params=parameters))  # type: ignore[valid-type]
            if page.count > MAX_RECORDS and not max_count:
                raise InvenTreeError(f"{self.url}: {path} has {page.count} records, and the limit is {MAX_RECORDS}")
            records += page.results
            if max_count or not page.results or len(records) >= page.count:
                return records

    def _get_record[T: Record](self, model: type[T], path: str) -> T:
        with self._translate_errors():
            return model.model_validate(self._api.get(path))

    def search_parts(self, text: str, limit: int | None = 50) -> list[RemotePart]:
        return self._list_records(RemotePart, "part/", limit, search=text)

    def find_parts(self, label: str) -> list[RemotePart]:
        """Returns the parts whose IPN or name is `label`, in any case."""
        # The server ignores `name=`. Only the metacharacters are escaped, which suits every database's dialect.
        pattern = "^" + re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", label) + "$"
        parts = self._list_records(RemotePart, "part/", IPN=label)
        parts += self._list_records(RemotePart, "part/", name_regex=pattern)
        key = fold_name(label)
        return list({one.id: one for one in parts if key in (fold_name(one.ipn), fold_name(one.name))}.values())

    def get_part(self, reference: str) -> RemotePart:
        """`reference` is an IPN, a name, or `id:` and a number."""
        if (part_id := _parse_id(reference)) is not None:
            return self._get_record(RemotePart, f"part/{part_id}/")
        return _select_one(self.find_parts(reference.strip()) if reference.strip() else [], "part", reference)

    def list_locations(self) -> list[Location]:
        return self._list_records(Location, "stock/location/")

    def get_location(self, reference: str) -> Location:
        """`reference` is a path such as `Lab/Drawer 3`, a name, or `id:` and a number."""
        if (location_id := _parse_id(reference)) is not None:
            return self._get_record(Location, f"stock/location/{location_id}/")
        locations, key = self.list_locations(), fold_name(reference)
        by_path = [one for one in locations if fold_name(one.path) == key]
        return _select_one(by_path or [one for one in locations if fold_name(one.name) == key], "location", reference)

    def list_bom_lines(self, assembly: RemotePart) -> list[BomLine]:
        return self._list_records(BomLine, "bom/", part=assembly.id, sub_part_detail="true")

    def list_stock_items(self, location: Location) -> list[StockItem]:
        """Returns the items of `location` itself, without those of its sublocations."""
        return self._list_records(StockItem, "stock/", location=location.id, cascade="false", part_detail="true")

    def record_count(self, stock_item_id: int, quantity: int) -> None:
        """A `quantity` of 0 deletes the stock item, unless it is set to be kept when depleted."""
        items = [{"pk": stock_item_id, "quantity": quantity}]
        with self._translate_errors():
            self._api.post("stock/count/", {"items": items, "notes": "Counted with partsight"})

    def download_picture(self, part: RemotePart, path: Path) -> None:
        url = urljoin(self._api.base_url, part.image)
        if urlsplit(url)[:2] != urlsplit(self._api.base_url)[:2]:
            raise InvenTreeError("its picture is on another host, which must not receive the token")
        with self._translate_errors():
            if not self._api.downloadFile(url, str(path), overwrite=True):
                raise InvenTreeError("the server sent a web page in place of its picture")
