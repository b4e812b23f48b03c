"""Redaction of camera and broker URLs. A credential may be in the user info, the path, the query or the fragment."""

import re

# An "@" after the authority makes the host ambiguous: a password may contain an unescaped "/", "?" or "#".
_URL = re.compile(
    r"(?:[^/?#]*@)?"  # user info
    r"(?P<host>(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?)"
    r"(?:[/?#][^@]*)?"  # path, query and fragment
)
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://")


def redact_url(url: str) -> str:
    """Return only the scheme, host and port of `url`. Messages and results must use this in place of the URL.

    The host is omitted too if `url` is malformed so that the host cannot be distinguished from a credential.
    """
    if not (scheme := _SCHEME.match(url)):
        return "<redacted URL>"
    match = _URL.fullmatch(url, scheme.end())
    return scheme[0] + (match["host"] if match else "<redacted>")
