"""Lists the input's events, and says what is wrong with the input or the configuration."""

import argparse
import difflib
import json
import os
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--in", dest="input", type=Path)
parser.add_argument("--out", type=Path)
args = parser.parse_args()
request = json.loads(Path(os.environ["SKILL_REQUEST"]).read_text())

events, errors = [], []
for number, line in enumerate(args.input.read_text(errors="replace").splitlines(), 1):
    try:
        numbers = [int(word) for word in line.split()]
    except ValueError:
        errors.append(f"line {number} holds something other than whole numbers")
        continue
    if numbers:
        events.append({"event_id": numbers[0], "size_metric": len(numbers) - 1})

if type(request["config"].get("gain", 1.0)) not in (int, float):
    errors.append("`gain` has to be a number")
known, warnings = ["gain", "batch_size", "events"], []
unknown = sorted(set(request["config"]) - set(known))
for key in unknown:
    # A misspelt key would leave the default in force.
    if near := difflib.get_close_matches(key, known, n=1):
        errors.append(f"unknown key `{key}`; did you mean `{near[0]}`?")
    else:
        warnings.append(f"unknown key `{key}`")
args.out.write_text(json.dumps({"events": events, "errors": errors, "warnings": warnings}))
