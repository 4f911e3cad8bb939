"""Uses PyPI's sixpack-client as an application would, and prints the answers as JSON."""

import json
import sys

from sixpack.sixpack import Session

ALTERNATIVES = ["red", "blue"]


def session(client_id: str | None, **params: str) -> Session:
    return Session(client_id, options={"host": sys.argv[1], "timeout": 30}, params=params)


answers = {
    "control": session("u0").participate("button", ALTERNATIVES),
    "treated": session("u2", user_agent="Mozilla/5.0 (X11; Linux)").participate("button", ALTERNATIVES),
    "generated": session(None).participate("button", ALTERNATIVES),
    "forced": session("u1").participate("button", ALTERNATIVES, force="blue"),
    "prefetched": session("u15").participate("button", ALTERNATIVES, prefetch=True),
    "bot": session("u3", user_agent="Googlebot").participate("button", ALTERNATIVES),
    "excluded": session("u2").participate("rare", ALTERNATIVES, traffic_fraction=1e-12),
    "converted": session("u2").convert("button"),
    "signed_up": session("u2").convert("button", kpi="signup"),
    "stranger": session("u1").convert("button"),
}
print(json.dumps(answers, default=bytes.decode))
