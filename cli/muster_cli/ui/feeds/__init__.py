"""What each view is told. A feed sends messages until the page goes away."""
