"""Three listeners: the blur API, the review pages, and the public page for appeals."""
