"""Lists the events that an output holds. A log cannot tell, since some may be lost later."""

import argparse
import json
import os
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--in", dest="log", type=Path)
parser.add_argument("--out", type=Path)
args = parser.parse_args()
request = json.loads(Path(os.environ["SKILL_REQUEST"]).read_text())

done: list[int] = []
if request["output"] is not None:
    with open(request["output"]) as lines:
        # A line with no end was cut short.
        done = [int(line.split()[0]) for line in lines if line.endswith("\n") and line.strip()]
args.out.write_text(json.dumps({"completed_event_ids": done}))
