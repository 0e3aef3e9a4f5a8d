"""Sparse Frame Grouping (Yu et al., Findings of EMNLP 2023): a paragraph for an untrimmed video."""
