"""What models and checkpoints have in common as files. docs/formats.md describes the formats."""
