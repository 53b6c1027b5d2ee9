"""Times the runtime beside other engines on the same network."""
