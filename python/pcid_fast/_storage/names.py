"""The names that files use. They never change, whatever the code comes to call things.

Each class has its stored `kind`, or None if it is stored without one, and a stored name for each of
its fields, in their order. A class that is not here may only be part of a checkpoint's cache.
"""

STORED: dict[str, tuple[str | None, str]] = {
    # Models
    "Featurizer": ("Featurizer", "shape dtype origin spares_small encoder sample lossless"),
    "EncoderSample": ("EncoderSample", "data dtype shape encoded"),
    "Linear": ("Linear", "weights bias"),
    "Network": ("Network", "hidden output logistic"),
    "Foreign": ("Foreign", "pickle outputs"),
    "Joined": ("Joined", "extra"),
    "AbsoluteValues": ("Folds", "coordinates"),
    "Squashed": ("Squashed", "centres scales"),
    "OutlierImputation": ("Tamed", "centres limits"),
    "AveragePooling": ("Coarse", "layout side then"),
    "NearestCentre": ("NearestCentre", "embedding centres euclidean"),
    "Discriminant": ("Discriminant", "body head margins states say"),
    "DistinctObservations": ("Looks", "features"),
    "Lookup": ("Lookup", "looks places states"),
    "Automaton": ("Machine", "looks guesses sources actions targets"),
    "HistoryDecoder": ("Recalling", "sight machine states guesses"),
    "BeliefDecoder": ("BeliefDecoder", "symbols shown guesses"),
    "Examples": ("Examples", "table rows states"),
    "BestEpisodes": ("BestEpisodes", "states actions value"),
    "SharedEntry": ("SharedStates", "decoder examples of_level rewards"),
    "Terms": ("Terms", "fields actions filler"),
    "Field": ("Field", "name first width choices"),
    "LevelDiagnostics": (None, "level n_states episodes separation reach reused"),
    "Problem": (None, "kind level message"),
    "Verdict": (None, "problems value value_interval smallest_chance needs_history random_value"),
    "ModelManifest": (
        None,
        "package_version algorithm backend n_actions steps prefers_sooner verdict observations "
        "decoders examples diagnostics shared best_episodes pessimistic terms",
    ),
    # Checkpoints
    "Settings": (
        "Settings",
        "seed backend epsilon stationary confidence max_states max_episodes regressor max_seconds "
        "target_return",
    ),
    "Episodes": ("Episodes", "n_actions actions rewards lengths durations terminated truncated"),
    "Observations": (
        "Observations",
        "table rows first featurizer distinct ended pooling originals",
    ),
    "Baseline": ("Baseline", "random constant"),
    "Measurements": ("Measurements", "returns after probes"),
    "Fingerprint": ("Witness", "seed actions rewards sketches"),
    "Fingerprints": ("Witnesses", "first best_paid latest measuring"),
    "History": (
        "History",
        "episodes featurizer measurements logged breach steps_taken witnesses baseline",
    ),
}
