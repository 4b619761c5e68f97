"""Plans: the exact items to change, who must approve, and how far the change has got."""
