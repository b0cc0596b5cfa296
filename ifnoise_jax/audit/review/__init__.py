"""Reviews: the log of answers, the sheets, and the page with its server."""
