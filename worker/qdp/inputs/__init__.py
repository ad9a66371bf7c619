"""Reading input files, each in batches of a bounded size."""
