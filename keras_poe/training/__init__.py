"""The one training driver, for one device, several, or several workers."""
