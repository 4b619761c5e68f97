"""The statements that guard a queue. The stack writes them, and `dagbell doctor` reads them."""

READING = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility"]
ADMINISTERING = [
    "sqs:PurgeQueue",
    "sqs:DeleteQueue",
    "sqs:StartMessageMoveTask",
    "sqs:CancelMessageMoveTask",
    # Each of these can rewrite the policy itself.
    "sqs:SetQueueAttributes",
    "sqs:AddPermission",
    "sqs:RemovePermission",
]

DENY_READING_SID = "OnlyItsReadersRead"
DENY_ADMINISTERING_SID = "OnlyAdminsAdminister"
# Only the dead-letter queue of an existing queue has this one. It names the role that reads.
READER_SID = "TheReaderSendsDeadLetters"
