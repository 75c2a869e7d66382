"""Checkpoints: folders of safetensors and JSON, with a format version and checksums."""
