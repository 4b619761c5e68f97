"""How `dagbell pause` records its intent: in tags on the workflow's dead-letter queue.

A deployment can enable a mapping again, replace the function, or move its notes to another table.
The dead-letter queue outlasts all of these, and every workflow has one.
"""

PAUSED_TAG = "dagbell:paused"  # The time. It alone decides whether the workflow is paused.
PAUSED_BY_TAG = "dagbell:paused-by"
PAUSED_WHY_TAG = "dagbell:paused-why"
