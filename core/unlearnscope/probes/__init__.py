"""Black-box probes: build the items (`items`), put them to a model (`ask`), add up the answers (`table`)."""
