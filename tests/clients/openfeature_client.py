"""Uses PyPI's OpenFeature provider as an application would, and prints the evaluations as JSON."""

import json
import sys
from dataclasses import asdict

from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

api.set_provider_and_wait(OFREPProvider(sys.argv[1], timeout=30))
client = api.get_client()
swede = EvaluationContext("u2", {"country": "SE", "email": "u2@example.com"})

evaluations = {
    "treated": client.get_string_details("button", "fallback", swede),
    "control": client.get_string_details("button", "fallback", EvaluationContext("u0")),
    "paused": client.get_string_details("på paus", "fallback", swede),
    "unknown": client.get_string_details("unknown", "fallback", swede),
    "anonymous": client.get_string_details("button", "fallback"),
    "invalid": client.get_string_details("button", "fallback", EvaluationContext("None")),
}
print(json.dumps({name: asdict(details) for name, details in evaluations.items()}))
