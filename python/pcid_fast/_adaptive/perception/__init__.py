"""Which symbols an observation could be. `protocol` says what a kind must do."""
