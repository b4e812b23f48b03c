"""A mock InvenTree server. It follows the behavior of release 1.5.1 and the requests of the `inventree` client."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "inv-0123456789abcdef"
_MAX_PAGE_SIZE = 3  # so that tests read several pages


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url, content = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path != "/api/" and self.headers.get("Authorization") != f"Token {TOKEN}":
            reply = 401, {"detail": "Invalid token."}
        elif self.command == "POST":
            reply = self.server.handle_post(url.path, json.loads(content))
        else:
            reply = self.server.handle_get(url.path, dict(parse_qsl(url.query)))
        if reply is None:
            return  # closes the connection without a reply
        status, body = reply
        self.send_response(status)
        self.send_header("Content-Type", "image/png" if isinstance(body, bytes) else "application/json")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_POST(self):
        self.do_GET()


class MockInvenTree(ThreadingHTTPServer):
    """`post_failures` maps a stock item's id to the status that counting it gets, or to None for a lost reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.parts, self.locations, self.stock, self.bom, self.media, self.post_failures = {}, {}, {}, [], {}, {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def add_part(self, name, picture=None, **fields):
        pk = len(self.parts) + 1
        defaults = {"IPN": None, "description": "", "link": None, "units": "", "assembly": False, "image": None}
        if picture:
            defaults["image"] = f"/media/part_images/{pk}.png"
            self.media[defaults["image"]] = picture
        self.parts[pk] = {"pk": pk, "name": name, **defaults, **fields}
        return pk

    def add_location(self, path):
        pk = len(self.locations) + 1
        self.locations[pk] = {"pk": pk, "name": path.rpartition("/")[2], "pathstring": path}
        return pk

    def add_stock(self, part, location, quantity, serial=None):
        pk = max(self.stock, default=0) + 1
        self.stock[pk] = {"pk": pk, "part": part, "location": location, "quantity": float(quantity), "serial": serial}
        return pk

    def add_bom_line(self, assembly, part, quantity, **flags):
        line = {"pk": len(self.bom) + 1, "part": assembly, "sub_part": part, "quantity": float(quantity)}
        self.bom.append({**line, "optional": False, "consumable": False, **flags})

    def get_quantities(self):
        return {pk: item["quantity"] for pk, item in self.stock.items()}

    def _filter_parts(self, query):
        """`name=` is ignored, as on the real server."""
        return [
            part
            for part in self.parts.values()
            if query.get("IPN", part["IPN"] or "").lower() == (part["IPN"] or "").lower()
            and re.search(query.get("name_regex", ""), part["name"], re.IGNORECASE)
            and query.get("search", "").lower() in f"{part['name']} {part['description']}".lower()
        ]

    def _filter_stock(self, query):
        path = self.locations[int(query["location"])]["pathstring"]
        pattern = re.escape(path) + ("" if query.get("cascade") == "false" else "(/.*)?")
        return [
            item | ({"part_detail": self.parts[item["part"]]} if query.get("part_detail") == "true" else {})
            for item in self.stock.values()
            if re.fullmatch(pattern, self.locations[item["location"]]["pathstring"])
        ]

    def _filter_bom(self, query):
        return [
            line | ({"sub_part_detail": self.parts[line["sub_part"]]} if query.get("sub_part_detail") == "true" else {})
            for line in self.bom
            if line["part"] == int(query["part"])
        ]

    def handle_get(self, path, query):
        documents = {"/api/": {"server": "InvenTree", "version": "1.5.1", "apiVersion": 530}, **self.media}
        documents |= {f"/api/part/{pk}/": part for pk, part in self.parts.items()}
        documents |= {f"/api/stock/location/{pk}/": location for pk, location in self.locations.items()}
        filters = {
            "/api/part/": self._filter_parts,
            "/api/stock/": self._filter_stock,
            "/api/bom/": self._filter_bom,
            "/api/stock/location/": lambda _: list(self.locations.values()),
        }
        if path not in filters:
            return (200, documents[path]) if path in documents else (404, {"detail": "Not found."})
        records = filters[path](query)
        if "limit" not in query:
            return 200, records
        results = records[int(query.get("offset", 0)) :][: min(int(query["limit"]), _MAX_PAGE_SIZE)]
        return 200, {"count": len(records), "next": None, "previous": None, "results": results}

    def handle_post(self, path, body):
        assert path == "/api/stock/count/"
        for item in body["items"]:
            if status := self.post_failures.get(item["pk"]):
                return status, {"detail": "Rejected."}
            self.stock[item["pk"]]["quantity"] = float(item["quantity"])
            if not item["quantity"]:
                del self.stock[item["pk"]]
            if item["pk"] in self.post_failures:
                return None
        return 201, body
