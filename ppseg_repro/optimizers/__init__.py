"""Update rules. `backend/` fits them into Paddle's optimisers."""
