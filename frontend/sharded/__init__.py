"""A state that is shared out among ranks, each with a run of consecutive amplitudes."""
