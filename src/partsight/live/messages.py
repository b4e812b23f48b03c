"""Formats the warnings that state a number of occurrences."""

import re

_NUMBER_FORMS = re.compile(r"\{([^{|}]*)\|([^{|}]*)\}")


def format_warning(template: str, count: int) -> str:
    """Replace `{}` in `template` with `count`, and each `{singular|plural}` with the form that agrees with it."""
    return _NUMBER_FORMS.sub(r"\1" if count == 1 else r"\2", template).replace("{}", str(count))
