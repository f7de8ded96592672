"""Find which groups of visitors use which parts of a site."""
