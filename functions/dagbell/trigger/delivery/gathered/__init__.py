"""Gathers each key's events in a window, which becomes one run.

Guarantee: each chunk is in exactly one window, and each window ends as one run or one dead letter.

1. A chunk's IDs are added to its key's open window, and its claim is written next (adding.py). The
   window names it among its `newest` until the claim exists, and only then can the key's next
   window open. So whoever reads the key's last window and then the claims will know a repeat, which
   changes nothing. One transaction for both writes would double their price.
2. A write that opens a window, or brings its time forward, comes after a wake-up for that version
   of it has been sent (wake_ups.py). So no window is without one. Spare ones do no harm.
3. A wake-up stays hidden until its window's time, and then closes it (closing.py). Every write
   names the version that it replaces, so a chunk is either in before that or opens the next window.
4. A closed window never changes its IDs, and its name is its run's ID. So any function can ask for
   the run, as often as it takes. The wake-up is deleted once the run or the dead letter exists.
   With `one_at_a_time`, it must have its key's turn to ask (turns.py).

A window is never divided, as a pack can be, because half of a join must not run.
"""
