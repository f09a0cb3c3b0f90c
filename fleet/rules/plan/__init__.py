"""The planner, and each kind of step that it takes."""
