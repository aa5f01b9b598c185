"""From folders of predictions and truth to checked, saved scores. Needs no Paddle."""
