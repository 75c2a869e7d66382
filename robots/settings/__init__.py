"""Plain values, as people type them, read by the types that a class or function declares."""
