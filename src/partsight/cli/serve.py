"""`partsight serve`: runs the web app."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from partsight.cli.options import CatalogOption, WorkspaceOption, resolve_writable_catalog_path
from partsight.cli.terminal import print_message, print_result, track_progress
from partsight.errors import PartsightError, require_extra

_LINK_CAPTIONS = {"look": "to look and count", "teach": "to teach as well (keep it off the projector)"}


def serve_web_app(
    port: Annotated[int, typer.Option("--port", min=0, max=65535, help="0 takes any that is free.")] = 8000,
    lan: Annotated[bool, typer.Option("--lan", help="Let phones on this network in, by QR code, over HTTPS.")] = False,
    host: Annotated[str | None, typer.Option("--host", help="With --lan: serve on this address alone.")] = None,
    certificate: Annotated[
        Path | None,
        typer.Option("--certificate", metavar="FILE.pem", help="With --lan: your own, with its key in the same file."),
    ] = None,
    catalog_path: CatalogOption = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Open the web app: look through a camera, tap to teach, count and check kits. Needs the web extra."""
    from partsight.recognizer import Recognizer

    if (host or certificate) and not lan:
        raise PartsightError("--host and --certificate require --lan")
    with require_extra("web", "the web app"):
        import segno

        from partsight.web.server import Server
    with Recognizer(resolve_writable_catalog_path(catalog_path), workspace=workspace_path) as recognizer:
        recognizer.warm_up(track_progress)
        server = Server(recognizer, port, on_lan=lan, host=host, certificate=certificate)
        url, *other_urls = server.urls
        if links := server.access_policy.list_links(url):
            for role, link in links.items():
                segno.make(link).terminal(sys.stdout, compact=True)
                print_result(f"{_LINK_CAPTIONS[role]}: {link}")
            print_message("for a projector, open the second link and press Share, which shows only the first code")
            if other_urls:
                print_message(
                    f"if a phone cannot reach that, pass the right address as --host; others: {', '.join(other_urls)}"
                )
        else:
            print_result(f"open {url}")
            print_message("for a phone, start it with --lan")
        if server.fingerprint:
            print_message(f"browsers will warn of the self-signed certificate; its SHA-256 is {server.fingerprint}")
        with suppress(KeyboardInterrupt):
            server.run()
