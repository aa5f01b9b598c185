"""All that depends on the device or on the Paddle version."""
