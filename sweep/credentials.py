"""Keeps what the tracking URI holds in secret out of all that is printed or stored."""

import os
import re
from urllib.parse import unquote


def without_credentials(text: str) -> str:
    """Libraries quote the URI in their errors: whole, or with a user or query that they have re-encoded."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    if uri.startswith(("sqlite:", "file:")):
        return text
    for secret in re.findall(r"(?<=://)(?:[^/]*:.*|[^/]*)@|\?.+", uri):
        text = text.replace(secret, "").replace(unquote(secret), "")
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
