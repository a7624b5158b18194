"""Audio and video decoding with PyAV."""
