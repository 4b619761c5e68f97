"""Gathers each key's events in a window, which becomes one run.

Guarantee: each chunk is in exactly one window, and each window ends as one run or one dead letter.

1. A chunk is claimed, and its IDs are added to its key's open window, in one transaction
   (adding.py). A chunk that has a claim is a repeat, and changes nothing.
2. A write that opens a window, or brings its time forward, comes after a wake-up for that version
   of it has been sent (wake_ups.py). So no window is without one. Spare ones do no harm.
3. A wake-up stays hidden until its window's time, and then closes it (closing.py). Every write
   names the version that it replaces, so a chunk is either in before that or opens the next window.
4. A closed window never changes its IDs, and its name is its run's ID. So any function can ask for
   the run, as often as it takes. The wake-up is deleted once the run or the dead letter exists.
   With `one_at_a_time`, it must have its key's turn to ask (turns.py).

A window is never divided, as a pack can be, because half of a join must not run.
"""
