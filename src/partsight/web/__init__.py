"""The web app and its HTTP API. The only per-client state on the server is the tracker of a live view."""
