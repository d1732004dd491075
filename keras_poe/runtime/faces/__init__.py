"""Finding a face and its landmarks, with MediaPipe's models in LiteRT."""
