"""Lets the scripted server use the types of the official `openai` and `anthropic` packages.

Each line of stdin is a JSON object with a `format`, and gets one line of stdout:
- with `check`, a request: the answer is what is wrong with it, or null;
- with `build`, a reply: the answer has the reply's `body`, and the `events` of its stream.
"""

import json
import sys

import check
import replies

for line in sys.stdin:
    order = json.loads(line)
    if "check" in order:
        answer = check.fault_of_request(order["format"], order["check"])
    else:
        answer = replies.build(order["format"], replies.Reply(**order["build"]))
    print(json.dumps(answer), flush=True)
