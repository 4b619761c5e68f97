"""`make verify-aws`: checks, in a real account, what no emulator can."""
