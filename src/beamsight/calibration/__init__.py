"""The site, fitted from traffic: sensor poses, the road and the radio."""
