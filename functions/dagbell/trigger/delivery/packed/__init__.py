"""Packs a batch's events into shared runs.

Guarantee: each chunk is in exactly one run. SQS regroups messages when it delivers them again, so
the ledger ties each chunk to a pack before any run is asked for:

1. Claim the chunks for a new pack, and seal it with those that were won.
2. Offer Airflow the pack's run. If that fails, offer it with half the members, and so on.
3. Once the run exists, record which members it holds. The others are free for a new pack.

A claim passes to another pack only when its holder can no longer carry the chunk: it was sealed
without it, or its run exists without it. Anyone can finish a sealed pack, and anyone can seal an
abandoned one empty, so a function may die at any step.

Only chunks whose messages are in this batch are offered. So a dead letter that somebody deleted
never runs along with its pack, and a redriven one runs under today's settings.

pack.py and packing.py make the decisions, and packer.py makes the calls.
"""
