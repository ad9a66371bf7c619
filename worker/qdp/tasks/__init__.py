"""The work itself: planning, fitting preprocessing steps, encoding rows, and computing kernel matrices."""
