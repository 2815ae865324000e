"""Works out the evidence for each part of a change: which lines ran, and which faults the tests notice there."""
