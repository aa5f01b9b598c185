"""Images, masks and score maps on disk. No Paddle."""
