"""`muster check`: facts are gathered once, and pure functions decide each check from them."""
