"""Programs that each run alone. The manual's pages import their functions from the checkout."""
