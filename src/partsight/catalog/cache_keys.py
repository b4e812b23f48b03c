"""Builds and parses the `item` column of a catalog's cache table.

The key of a whole image is its digest, and the key of a box is the digest followed by the coordinates. A key that is
shorter than a digest may depend on every image.
"""

from partsight.catalog.database import Database
from partsight.catalog.records import Example, NegativeExample

GALLERY_SUMMARY_KEY = "gists"

_DIGEST_LENGTH = 64


def build_example_key(example: Example | NegativeExample) -> str:
    x, y, width, height = example.box
    return f"{example.image_digest} {x:.2f} {y:.2f} {width:.2f} {height:.2f}"


def parse_photo_digest(key: str) -> str:
    """Returns the digest in the `key` of an image or of a box."""
    return key[:_DIGEST_LENGTH]


def delete_cache_entries(database: Database, edit_id: int) -> None:
    """Deletes every entry that depends on an image that the edit `edit_id` added."""
    if database.execute("SELECT 1 FROM photos WHERE added = ?", edit_id):
        database.execute(
            """DELETE FROM cache WHERE length(item) < ?1
            OR substr(item, 1, ?1) IN (SELECT digest FROM photos WHERE added = ?2)""",
            _DIGEST_LENGTH,
            edit_id,
        )


def delete_unused_cache_entries(database: Database) -> None:
    """Keeps only the entries of the images and boxes that the catalog stores."""
    boxes = database.execute(
        "SELECT photo, x, y, width, height FROM examples UNION SELECT photo, x, y, width, height FROM marks"
    )
    used_keys = {build_example_key(NegativeExample(row[0], row[1:])) for row in boxes}
    used_keys.update(digest for (digest,) in database.execute("SELECT digest FROM photos"))
    for row_id, key in database.execute("SELECT rowid, item FROM cache"):
        if key not in used_keys:
            database.execute("DELETE FROM cache WHERE rowid = ?", row_id)
