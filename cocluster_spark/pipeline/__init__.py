"""The order of the stages: each module is one command."""
