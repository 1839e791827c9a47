"""Prints a backport of vLLM's mask fix, cut from the difference between two wheels: backport.py OLD NEW.

It takes the hunks that drop the logit-space pivot, less the line that belongs to the separate fix for ties.
"""

import difflib
import sys
import zipfile

PATH = "vllm/v1/sample/ops/topk_topp_triton.py"
old, new = (zipfile.ZipFile(wheel).read(PATH).decode().splitlines(keepends=True) for wheel in sys.argv[1:])

fixed = []
edits = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
for _, old_start, old_end, new_start, new_end in edits:
    before, after = old[old_start:old_end], new[new_start:new_end]
    is_mask_fix = any("pivot_logit" in line and "_pivot_logit" not in line for line in before)
    fixed += after if is_mask_fix else before
assert fixed != old

print("Subject: [PATCH] Mask split top-p in probability space\n\n---")
sys.stdout.writelines(difflib.unified_diff(old, fixed, f"a/{PATH}", f"b/{PATH}"))
# A pull request also changes files that no wheel has.
print(
    "--- a/tests/v1/sample/test_mask.py\n+++ b/tests/v1/sample/test_mask.py\n@@ -1 +1,2 @@\n # tests\n+# more"
)
