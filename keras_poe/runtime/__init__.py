"""What a device needs, with only NumPy, Pillow and LiteRT: preprocessing, and the runner."""
