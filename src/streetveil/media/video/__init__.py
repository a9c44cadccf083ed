"""Video, streamed frame by frame, so that memory does not grow with a clip's length."""
