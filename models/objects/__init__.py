"""Object detection, and tracking on a still camera. Only `detector` imports torch."""
