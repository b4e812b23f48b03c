"""File responses, and their OpenAPI descriptions."""

import io
from typing import Any

from fastapi import Response
from PIL import Image


def describe_file_response(media_type: str) -> dict[str, Any]:
    """Return the route options that document a file response of `media_type`."""
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


def encode_jpeg(image: Image.Image) -> bytes:
    image.save(content := io.BytesIO(), "JPEG", quality=88)
    return content.getvalue()


def create_jpeg_response(image: Image.Image) -> Response:
    return Response(encode_jpeg(image), media_type="image/jpeg")
