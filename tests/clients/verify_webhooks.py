"""Checks webhooks with PyPI's standardwebhooks, and prints each one's type, or null if it is refused.

usage: verify_webhooks.py SECRET JSON, where JSON lists each request's `headers` and `body`
"""

import json
import sys

from standardwebhooks import Webhook, WebhookVerificationError


def verified_type(body: str, headers: dict[str, str]) -> str | None:
    try:
        return str(Webhook(sys.argv[1]).verify(body, headers)["type"])
    except WebhookVerificationError:
        return None


print(json.dumps([verified_type(request["body"], request["headers"]) for request in json.loads(sys.argv[2])]))
