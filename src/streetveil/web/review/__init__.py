"""The listener of `streetveil review`: the pages for reviewers, which show originals."""
