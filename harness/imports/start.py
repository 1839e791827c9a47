"""Answers the question in question.json, beside this file, in answer.json."""

import importlib
import json
import os
import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("Python 3.10 or newer is needed")

here = os.path.dirname(os.path.realpath(__file__))
with open(os.path.join(here, "question.json"), encoding="utf-8") as asked:
    question = json.load(asked)
# Under -I, -P or PYTHONSAFEPATH, Python puts no folder first.
has_first = os.path.realpath(sys.path[0]) == here
sys.path[: int(has_first)] = [here]
module = importlib.import_module("samplegate_imports." + sys.argv[1])
sys.path[:1] = [question["first_folder"]] if has_first and question.get("first_folder") else []

for answer in module.answers(question):
    with open(os.path.join(here, "answer.json"), "w", encoding="utf-8") as file:
        json.dump(answer, file)
# A sampler may have started threads.
os._exit(0)
