"""Uses PyPI's Segment library as an application would, and prints its errors as JSON."""

import json
import sys
from datetime import UTC, datetime

from segment.analytics import Client

host, write_key, packing = sys.argv[1:]
errors: list[str] = []
analytics = Client(
    write_key, host=host, gzip=packing == "gzip", on_error=lambda error, _: errors.append(str(error))
)

analytics.page(anonymous_id="phone", name="Pricing")
analytics.track(anonymous_id="phone", event="Order Completed", properties={"revenue": 1.5, "plan": "pro"})
analytics.identify("user-42", {"email": "ada@example.com"}, anonymous_id="phone")
analytics.track("user-42", "Order Completed", {"revenue": 2, "products": [{"sku": "a"}]})
analytics.alias("laptop", "user-42")
analytics.track(anonymous_id="laptop", event="Order Completed", properties={"value": 4})
analytics.screen("user-42", name="Home")
analytics.group("user-42", "acme")
analytics.track("user-42", "Signed: Up", timestamp=datetime(2020, 5, 5, 8, tzinfo=UTC))
analytics.shutdown()
print(json.dumps(errors))
