"""From a trained model and features to sentences: two searches, and the rules that both obey."""
