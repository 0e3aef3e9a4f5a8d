"""Semantic Grouping Network (Ryu et al., AAAI 2021): a sentence for a clip."""
