"""One detector a scene sensor: from its measurement to road users, in metres."""
