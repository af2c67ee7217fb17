"""Visits a consent page, and prints where it redirects to. With `follow`, goes there too."""

import http.client
import sys
from urllib.parse import urlsplit


def visit(url):
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1", url
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("GET", f"{parts.path}?{parts.query}")
    return connection.getresponse()


target = visit(sys.argv[1]).getheader("location")
print(target)
if sys.argv[2:] == ["follow"]:
    assert visit(target.replace("state=", "state=wrong")).status == 400
    assert visit(target).status == 200
