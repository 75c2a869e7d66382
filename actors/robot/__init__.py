"""An attached robot: its hardware process, its end of the link, and the actor that serves it."""
