"""The functions behind the commands, and the stages of a run."""
