"""Models as versioned JSON, without their rows."""
