"""Sharp pictures from a blurred frame and its events. docs/events.md tells the method."""
