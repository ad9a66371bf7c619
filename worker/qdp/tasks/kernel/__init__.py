"""The kernel task, and the comparing of rows that it shares with `qdp.kernel`."""
