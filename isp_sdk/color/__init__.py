"""Pure colour maths."""
